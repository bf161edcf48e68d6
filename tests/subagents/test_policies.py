from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model import call, fail, say
from tests.support.subagents import delegate, result, worktrees
from tianshu_tui.protocol.entries import Delegated
from tianshu_tui.subagents.batch import decide
from tianshu_tui.subagents.inputs import Policy
from tianshu_tui.subagents.orders import FindingsResult, Order, OrderReport


def reports(*outcomes):
    """A number is a result with that confidence, against if it is negative; a word is a state."""
    order = Order("review", "x")
    return [
        OrderReport(order, f"r{n}", outcome)
        if isinstance(outcome, str)
        else OrderReport(
            order, f"r{n}", "done", result=FindingsResult(success=outcome > 0, confidence=abs(outcome), findings=())
        )
        for n, outcome in enumerate(outcomes)
    ]


@pytest.mark.parametrize(
    ("policy", "outcomes", "headline", "accepted"),
    [
        ("primary_decides", (0.9, "failed", "timed out", -0.9, 0.9), "2 of 5 succeeded", "r0 r4"),
        ("primary_decides", ("failed", "timed out"), "0 of 2 succeeded", ""),
        ("all_required", (0.5, 0.5), "All 2 succeeded", "r0 r1"),
        ("all_required", (0.9, -0.9), "r1 did not succeed", ""),
        ("all_required", (0.9, "timed out", "failed"), "r1 did not succeed", ""),
        ("first_success", ("failed", "timed out", -1, 0.5, 0.5), "r3 succeeded first", "r3"),
        ("first_success", ("failed", "timed out", -1), "None of 3", ""),
        ("majority", (0.5, "timed out", 0.7, "failed", 0.7), "says yes: 3 for and 0 against, of 5", "r2"),
        ("majority", (1, -0.1, -0.1), "says no", ""),
        ("majority", (0.9, -0.9), "No majority", ""),
        ("majority", (0.9, "failed", "timed out"), "No majority", ""),
        ("weighted_confidence", (0.9, -0.3, -0.3, "failed", "timed out"), "says yes: 0.90 for and 0.60 against", "r0"),
        ("weighted_confidence", (0.2, 0.2, -0.9), "says no", ""),
        ("weighted_confidence", (0.1, 0.2, -0.3), "Undecided", ""),
        ("weighted_confidence", ("failed", "timed out"), "Undecided", ""),
    ],
)
def test_what_mixed_outcomes_add_up_to(policy, outcomes, headline, accepted):
    decision = decide(policy, reports(*outcomes), 0)

    assert headline in decision.headline
    assert [report.name for report in decision.accepted] == accepted.split()
    assert decision.succeeded == bool(accepted)


@pytest.mark.parametrize("policy", get_args(Policy))
@given(st.lists(st.floats(-1, 1) | st.sampled_from(["failed", "timed out"]), min_size=1, max_size=7))
def test_deciding_early_never_changes_the_outcome(policy, outcomes):
    every = reports(*outcomes)
    early = [decide(policy, every[:count], len(every) - count) for count in range(len(every))]

    assert {decision.succeeded for decision in early if decision} <= {decide(policy, every, 0).succeeded}


@pytest.mark.parametrize(
    ("policy", "others"),
    [
        ("all_required", [fail(400, "Broken.")]),
        ("first_success", [fail(400, "Broken."), result()]),
        ("majority", [result(), result()]),
        ("weighted_confidence", [result(), result()]),
    ],
)
async def test_one_that_is_no_longer_needed_is_cancelled(start, scripts, never, policy, others):
    scripts.update({f"order {n}": [reply] for n, reply in enumerate(others)}, slow=[say("", hold=never)])
    scripts[""] = [delegate("review", *scripts, policy=policy)]

    await start().asks("Go")

    assert f"review-{len(others) + 1}: cancelled. It was no longer needed." in scripts.told


async def test_an_order_that_outlasts_its_time_is_reported(start, scripts, configure, never):
    configure(workers={"maxSeconds": 0.3})
    scripts[""], scripts["slow"] = [delegate("review", "slow")], [say("", hold=never)]
    user = start()

    await user.asks("Go")

    assert user.saw(Delegated)[-1].state == "timed out"
    assert "workers.maxSeconds" in scripts.told


async def test_of_rival_patches_only_the_surest_is_applied(start, scripts, repository):
    scripts[""] = [delegate("patch_proposal", "x", "y", policy="majority")]
    for name, confidence in (("x", 0.4), ("y", 0.8)):
        scripts[name] = [call("write_file", path=name, content=name), result(confidence=confidence)]

    await start().asks("Go")

    assert [path.name for path in repository.glob("?")] == ["y"]
    assert len(worktrees(repository)) == 1
