"""Patterns that name test runners, linters and builds. They are kept apart so that using them loads no parser."""

import re

_TASKS = r"(tests?|check|lint|build|type-?check|verify|ci)([:_-][\w:-]+)?"
_STANDALONE = (
    "pytest|unittest|tox|nox|mypy|pyright|pylint|flake8|jest|vitest|mocha|tsc|eslint|rspec|rubocop|phpunit|phpstan"
    "|ctest|bats|shellcheck|make"
)
_TASK_RUNNERS = "npm|pnpm|yarn|bun|deno|make|just|task|cargo|go|dotnet|swift|mix|zig|rake|gradlew?|mvnw?"
_SUBCOMMANDS = "ruff check|cargo clippy|cargo nextest|go vet|node --test|playwright test|biome check"

CHECK = re.compile(f"{_STANDALONE}|{_SUBCOMMANDS}|({_TASK_RUNNERS}) {_TASKS}")
CHECK_SCRIPT = re.compile(r"(.*[._-]|run)?(tests?|checks?|lint|verify)([._-].*)?")
TEST_FILE = re.compile(r"test_.*|.*[._]test\.\w+")
INTERPRETER = re.compile(r"python[\d.]*|py|node|ruby|perl|php|tsx")
RUNS_NO_TESTS = re.compile(
    r"mypy|pyright|pylint|flake8|tsc|rubocop|phpstan|shellcheck|make|cargo clippy|go vet|.*(lint|build|type-?check).*"
    r"|(ruff|biome|cargo|deno|npm|pnpm|yarn|bun) check"
)
_HINT = re.compile(rf"test|check|lint|verify|\b({_STANDALONE}|{_TASK_RUNNERS})\b")


def may_run_a_check(command: str) -> bool:
    return _HINT.search(command) is not None
