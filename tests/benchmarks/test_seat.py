import json
import subprocess
import sys
from pathlib import Path

from tests.conftest import TIANSHU
from tests.support.model import Scripted

SEAT = Path(__file__).parents[2] / "benchmarks/yardstick/seat.py"


def whole(**message):
    return Scripted(body={"choices": [{"message": message}]})


def test_a_hosted_model_does_a_job_through_the_agent_and_is_billed(model, project, tmp_path, monkeypatch):
    write = {"function": {"name": "write_file", "arguments": '{"path": "a.txt", "content": "a"}'}}
    model.will(whole(tool_calls=[write]), whole(content="Written."), whole(content="Yes."))
    (job := tmp_path / "job.json").write_text(json.dumps({"project": str(project), "prompts": ["Write", "Sure?"]}))
    monkeypatch.setenv("TIANSHU", TIANSHU)
    monkeypatch.setenv("JOB_API_KEY", "sk-hosted")

    command = [sys.executable, SEAT, "hosted", tmp_path / "desk", "tianshu", job, model.url, "big"]
    totals = json.loads(subprocess.run(command, capture_output=True, check=True, timeout=120).stdout)

    assert (project / "a.txt").read_text() == "a" and totals["steps"] == 3
    assert model.requests[0].tokens < totals["input"] < totals["bill"] < 2 * model.requests[0].tokens
    assert (model.requests[0].body["model"], model.requests[0].headers["Authorization"]) == ("big", "Bearer sk-hosted")
