from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tianshu_tui.protocol.entries import TeamTask
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.subagents.waves import check_plan, files_outside_task, next_wave

# Each name that a task may claim, with the files that it stands for.
CLAIMS = {
    "a.py": {1},
    "A.py": {1},
    "b.py": {2},
    "src": {3, 4, 5},
    "src/c.py": {3},
    "src/deep": {4, 5},
    "src/deep/d.py": {4},
    "src2/c.py": {6},
    ".": {1, 2, 3, 4, 5, 6},
}


@st.composite
def plans(draw):
    tasks = []
    for number in range(draw(st.integers(1, 12))):
        files = draw(st.lists(st.sampled_from(list(CLAIMS)), min_size=1, max_size=2))
        after = draw(st.lists(st.sampled_from([task.id for task in tasks]), max_size=2)) if tasks else []
        tasks.append(TeamTask(f"t{number}", "", tuple(files), tuple(after)))
    return draw(st.permutations(tasks))


def clash(one, other):
    return any(CLAIMS[mine] & CLAIMS[theirs] for mine in one.files for theirs in other.files)


@given(plans(), st.sets(st.sampled_from([f"t{number}" for number in range(12)]), max_size=3))
def test_waves_share_no_file_leave_out_nothing_that_fits_and_stop_only_for_failed_dependencies(plan, failing):
    check_plan(plan)
    waiting, done = list(plan), set()
    while wave := next_wave(waiting, done):
        ready = [task for task in waiting if done >= set(task.after)]
        assert set(wave) <= set(ready)
        assert not any(clash(*pair) for pair in combinations(wave, 2))
        assert all(any(clash(task, running) for running in wave) for task in ready)
        waiting = [task for task in waiting if task not in wave]
        done |= {task.id for task in wave} - failing

    def is_blocked(task):
        return any(other.id in failing or is_blocked(other) for other in plan if other.id in task.after)

    assert waiting == list(filter(is_blocked, plan))


@pytest.mark.parametrize(
    ("after", "message"),
    [
        ([("a", "a")], "cycle: a after a"),
        ([("a", "b"), ("b", "c"), ("c", "a"), ("d", "a")], "cycle: a after b after c after a"),
        ([("a", ""), ("b", "z")], "b comes after z, which is no task. The ids are: a, b"),
        ([("a", ""), ("a", "")], "2 tasks have the id a"),
    ],
)
def test_a_plan_that_cannot_be_carried_out_is_refused_with_its_fault(after, message):
    with pytest.raises(ToolError, match=message):
        check_plan([TeamTask(name, "", ("a.py",), tuple(earlier)) for name, earlier in after])


def test_a_folder_covers_what_is_in_it_and_not_its_namesakes():
    task = TeamTask("a", "", ("src", "a.py"))
    assert files_outside_task(task, ["src/x/y.py", "a.py", "src2/y.py", "a.pyi"]) == ["src2/y.py", "a.pyi"]
