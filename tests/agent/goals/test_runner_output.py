"""Lines as the runners print them."""

import pytest

from tianshu_tui.workspace.shell.folding import Folder
from tianshu_tui.workspace.testing import failures_in, ran_no_test

CARGO_NONE = "running 0 tests\n\ntest result: ok. 0 passed; 0 failed; 0 ignored; 0 measured; 2 filtered out\n"
NONE_RAN = [
    "s        [100%]\n1 skipped, 4 deselected in 0.01s",
    "===== 5 deselected in 0.01s =====",
    "Ran 0 tests in 0.000s\n\nOK",
    "Ran 1 test in 0.000s\n\nOK (skipped=1)",
    "testing: warning: no tests to run\nPASS\nok  \tm/a\t0.002s [no tests to run]",
    "?   \tm/c\t[no test files]",
    CARGO_NONE,
    "Test Suites: 1 skipped, 0 of 1 total\nTests:       2 skipped, 2 total",
    "No tests found, exiting with code 0",
    " Test Files  1 skipped (1)\n      Tests  2 skipped (2)",
    "  0 passing (1ms)",
    "# tests 0\n# suites 0\n# pass 0\n# fail 0",
]
SOME_RAN = [
    "",
    "===== 1 passed, 4 deselected in 0.01s =====",
    "Ran 2 tests in 0.000s\n\nOK (skipped=1)",
    "ok  \tm/a\t(cached)\n?   \tm/c\t[no test files]",
    f"running 1 test\ntest result: ok. 1 passed; 0 failed\n{CARGO_NONE * 5}",
    "Tests:       1 skipped, 1 passed, 2 total",
]


@pytest.mark.parametrize("output", NONE_RAN + SOME_RAN)
def test_a_run_without_a_test_is_known_with_and_without_its_noise(output):
    assert ran_no_test(output) == ran_no_test(Folder().feed(f"{output}\n")) == (output in NONE_RAN)


@pytest.mark.parametrize(
    ("output", "failures"),
    [
        (
            "ERROR: test_err (a.T.test_err)\nFAIL: test_sub (a.T.test_sub) (i=1)\nFAILED (failures=1, errors=1)",
            ("test_err (a.T.test_err)", "test_sub (a.T.test_sub) (i=1)"),
        ),
        (
            "--- FAIL: TestBad (0.00s)\n    --- FAIL: TestBad/x (0.00s)\nFAIL\tm/b\t0.002s\nFAIL\tm/d [build failed]",
            ("TestBad", "TestBad/x", "m/d [build failed]"),
        ),
        (
            "FAIL ./a.test.js\n  ● sums and so on\nFAIL ./b.test.js\n  ● Test suite failed to run",
            ("sums and so on", "./b.test.js"),
        ),
        (" FAIL  b.test.js [ b.test.js ]\n FAIL  a.test.js > sums > bad", ("b.test.js", "a.test.js > sums > bad")),
    ],
    ids=["unittest", "go", "jest", "vitest"],
)
def test_failures_are_named_even_where_a_file_did_not_build(output, failures):
    assert failures_in(output) == failures
