import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tianshu_tui.policy.shell.check_names import may_run_a_check
from tianshu_tui.policy.shell.checks import checks_in
from tianshu_tui.protocol.entries import Check
from tianshu_tui.protocol.tools import Command

PROVING = """pytest
pytest -q tests/a.py 2>&1
CI=1 timeout 60 uv run python -m pytest > log
.venv/bin/python3.12 -m unittest
python -B -Werror -m unittest
PYTHONPATH=. python tests/runtests.py
cd . && npm run test:unit && echo ok
sed -i s/a/b/ x; cargo test
set -o pipefail; go test ./... | tail -5
set -euo pipefail\\nmake test\\necho done
ruff check . && npx tsc --noEmit
bash -c 'make -j4'
bash check.sh 3
./scripts/run_tests.sh
node --test
pytest --basetemp /tmp/x
pytest && git commit -m x""".splitlines()
MASKED = """pytest | tail
pytest 2>&1 | tail -5
cd . && pytest 2>&1 | tail
pytest || true
true || pytest
pytest; echo $?
pytest &
! pytest
if pytest; then echo ok; fi
exit 0; pytest
set -e; pytest && echo ok; true
set -e; set +e; pytest; true
false && set -o pipefail; pytest | tail
bash -c 'pytest || true'
pytest && sed -i s/a/b/ x.py
pytest <<EOF || true\\nx\\nEOF""".splitlines()
NONE = """echo pytest
echo $(pytest)
test -f x
cat check.sh
pytest --version
pytest --collect-only
make -n test
make clean
npm install
pip install pytest
cd / && pytest
pytest -q /elsewhere/tests
npm test --prefix ../other
python /elsewhere/test_a.py
git commit -m 'make test'
pytest 'unclosed""".splitlines()


@pytest.mark.parametrize(
    ("text", "expected"),
    [(text, proof) for texts, proof in ((PROVING, {True}), (MASKED, {False}), (NONE, set())) for text in texts],
)
def test_only_a_check_whose_exit_code_is_the_commands_proves_anything(tmp_path, text, expected):
    text = text.replace("\\n", "\n")
    assert set(checks_in(Command(text, tmp_path), tmp_path, ()).values()) == expected
    assert may_run_a_check(text) or not expected


def test_one_check_is_known_under_its_spellings_and_by_its_folder(tmp_path):
    (tmp_path / "web").mkdir()

    def found(text):
        return list(checks_in(Command(text, tmp_path), tmp_path, ("./ci.sh all", "tox -q")))

    assert found("pytest -x") == found("python -m pytest -q --tb short .") == [Check("pytest")]
    assert found("cd web && npm run test") == [Check("npm test", (), "web")]
    assert found("pytest -kfast") != found("pytest")
    assert found("tox -q") == [Check("tox -q"), Check("tox")]
    assert found("(./ci.sh all) 2>&1") == [Check("./ci.sh all")]
    assert found("cd web && tox -q") == [Check("tox", (), "web")]


def test_a_linter_that_rewrites_files_outdates_the_tests_before_it(tmp_path):
    assert not checks_in(Command("pytest && ruff check --fix", tmp_path), tmp_path, ())[Check("pytest")]


LEAVES = st.sampled_from(["sh check.sh", "sh check.sh 2>&1", "true", "false", "set -e", "set -o pipefail", "exit 0"])
SHAPES = st.sampled_from(["{} && {}", "{} || {}", "{}; {}", "{} | {}", "({}) && {}", "{{ {}; }} 2>&1 | {}", "{}\n{}"])
SCRIPTS = st.recursive(LEAVES, lambda inner: st.builds(str.format, SHAPES, inner, inner), max_leaves=5)


@given(scripts=st.lists(SCRIPTS, min_size=4, max_size=4))
def test_bash_never_exits_0_on_a_failing_check_that_is_taken_to_decide(tmp_path, scripts):
    (tmp_path / "check.sh").write_text("exit 1")
    for script in scripts:
        if any(checks_in(Command(script, tmp_path), tmp_path, ()).values()):
            assert subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True).returncode, script
