"""The replay benchmark, on sessions small enough to bill by hand."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.replay.player import play
from benchmarks.replay.shapes import RecordedCall, RecordedStep, Shape, read_shapes
from tests.support.model import call, say

CLAUDE, DEEPSEEK = "anthropic/claude-sonnet-5-6", "deepseek/deepseek-v4-pro"
WRITTEN, CACHED = 2.5e-6, 0.1e-6


@pytest.fixture(autouse=True)
def keys(monkeypatch, home):
    for name in ("ANTHROPIC_API_KEY", "DEEPSEEK_API_KEY"):
        monkeypatch.setenv(name, "unused")


def paused(seconds):
    """Reads 40,000 tokens, answers, and is asked again after a pause."""
    read = RecordedStep(prompt=10, calls=[RecordedCall("read", 20, 40_000, file=0)])
    return Shape([read, RecordedStep(5, prose=10), RecordedStep(seconds, prompt=10, prose=10)])


@pytest.mark.parametrize(("model", "seconds"), [(CLAUDE, 60), (DEEPSEEK, 3600)])
def test_without_an_expiry_or_a_reread_nothing_is_saved(model, seconds):
    bills = play(paused(seconds), model, {})
    assert 1 <= bills.ours.total() / bills.plain.total() < 1.01 and not bills.warm_breaks


def test_a_short_pause_is_bridged_and_the_warming_is_billed():
    bills = play(paused(700), CLAUDE, {})

    assert bills.plain["after expiry"] == pytest.approx(42_000 * WRITTEN, rel=0.03) and not bills.ours["after expiry"]
    assert bills.ours["warming"] == pytest.approx(2 * 42_000 * CACHED, rel=0.08) and not bills.warm_breaks


def test_after_a_long_pause_a_quarter_of_what_was_dropped_is_paid_for_again():
    bills = play(paused(90 * 86400), CLAUDE, {})

    assert bills.ours["warming"] == pytest.approx(3 * 42_000 * CACHED, rel=0.08)
    assert bills.ours["after expiry"] < 3000 * WRITTEN and not bills.warm_breaks
    assert bills.ours["new input"] - bills.plain["new input"] == pytest.approx(10_000 * WRITTEN, rel=0.05)


def test_a_compaction_that_the_recording_did_not_have_counts_as_a_break():
    steps = [RecordedStep(5, calls=[RecordedCall("command", 20, 5000)]) for _ in range(8)]
    assert play(Shape(steps), CLAUDE, {"compact": {"autoThreshold": 20_000}}).warm_breaks
    steps[4].compacted = True
    assert not play(Shape(steps), CLAUDE, {}).warm_breaks


def test_the_users_own_sessions_are_played_with_what_a_plain_agent_would_have_read(tianshu, model, project, home):
    (project / "a.txt").write_text("Some words to read.\n" * 400)
    model.will(call("read_file", path="a.txt"), call("read_file", path="a.txt"), say("Done."))
    tianshu("-p", "Read it twice")

    (shape,) = read_shapes(home / ".tianshu/sessions")
    bills = play(shape, CLAUDE, {})

    assert [[(it.result, it.seen) for it in step.calls] for step in shape.steps] == [[(2000, 0)], [(2000, 1)], []]
    assert bills.plain.total() - bills.ours.total() == pytest.approx(2000 * WRITTEN, rel=0.1)


def test_the_command_prints_both_ratios(tmp_path):
    steps = [{"prompt": 10, "calls": [{"kind": "command", "result": 9000, "noise": 0.9}]}, {"gap": 400, "prose": 5}]
    (shapes := tmp_path / "shapes.jsonl.gz").write_bytes(gzip.compress(json.dumps({"steps": steps}).encode()))

    command = [sys.executable, "-m", "benchmarks.replay", str(shapes), "--json", "--quick"]
    report = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2], timeout=120))

    assert report["claude"] < 0.95 < 1 <= report["deepseek"] and report["warm_prefix_breaks"] == 0
