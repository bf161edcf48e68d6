"""Recognizes commands that are hard to undo."""

import re

from tianshu_tui.policy.shell.invocation import Words, known, program_name

DELETES_FOLDERS = "deletes whole folders"
DELETES_FILES = "deletes files for good"
OVERRIDES = "overrides a safeguard"
# These hazards affect only the project, so once approved the command can still run in the sandbox.
LOCAL_HAZARDS = {DELETES_FOLDERS, DELETES_FILES, OVERRIDES, "discards uncommitted work", "discards history"}

# Each pattern is a program, then words that must follow in this order, and options of which one must be present. `|`
# separates alternatives, and `*` is any program.
_HAZARDS = {
    DELETES_FOLDERS: ["rm -r|-R|--recursive", "rimraf", "remove-item|rd"],
    DELETES_FILES: ["shred|wipefs|mkfs|fdisk|dd", "find -delete", "rsync --delete|--delete-after"],
    "runs with another user's rights": ["sudo|doas|su|pkexec|runas"],
    OVERRIDES: ["* --force|--force-with-lease", "git push -f|-d|--delete|--mirror|--prune"],
    "sends commits to a remote": ["git push"],
    "discards uncommitted work": [
        "git reset --hard|--merge",
        "git clean",
        "git restore",
        "git checkout -f|--|-p|--ours|--theirs",
        "git checkout .",
        "git switch -f|--discard-changes",
        "git rm -f",
        "git stash drop|clear",
        "git worktree remove -f",
    ],
    "discards history": [
        "git branch -D|-M|-f",
        "git filter-branch|filter-repo|prune|update-ref",
        "git reflog expire|delete",
        "git gc --prune",
    ],
    # These would fail half-way in the sandbox, where git's config is read-only.
    "changes git's settings or its record of worktrees": [
        "git branch -m|-M|--move|-u|--set-upstream-to|--unset-upstream",
        "git remote add|remove|rm|rename|set-url",
        "git worktree remove|move",
    ],
    "changes what is installed outside the project": [
        "go|cargo|pipx|gem|brew|rustup install|uninstall",
        "pipx|gem|brew reinstall|upgrade|update",
        "npm|pnpm|bun install|i|add|uninstall|un|unlink|remove|rm|r|update|up|upgrade -g|--global",
        "yarn global add|remove|upgrade",
        "uv tool install|uninstall|upgrade",
        "pip|pip3 install --user",
    ],
    "installs git hooks": ["pre-commit|prek|lefthook install|uninstall", "husky init"],
    "publishes": [
        "npm|pnpm|yarn|bun|cargo|uv|poetry|pdm|hatch|flit|deno|lerna|vsce|gradle|gradlew|dart publish|unpublish",
        "twine upload",
        "gem|docker|podman|helm|nuget|dotnet push|yank",
        "gh release|repo|gist|secret create|delete|upload|edit|set",
        "gh pr merge",
        "npm|pnpm|yarn|bun|make|just release",
    ],
    "deploys": [
        "npm|pnpm|yarn|bun|make|just|mvn|mvnw|cap|kamal deploy",
        "vercel|netlify|fly|flyctl|firebase|wrangler|serverless|sls|cdk|sam|gcloud|az|aws deploy",
        "vercel --prod",
        "deploy|deploy.sh|ansible-playbook",
    ],
    "changes live infrastructure": [
        "terraform|tofu|terragrunt|cdk apply|destroy|import",
        "pulumi up|destroy",
        "kubectl apply|create|delete|replace|patch|scale|drain|rollout",
        "helm install|upgrade|uninstall|rollback",
        "aws|gcloud|az|gsutil delete|rm|rb|sync|terminate-instances",
        "shutdown|reboot|poweroff|halt",
    ],
    "deletes stored data": [
        "dropdb",
        "redis-cli flushall|flushdb",
        "prisma migrate reset",
        "rails|rake db:drop|db:reset",
        "docker|podman prune",
        "docker|podman volume rm",
        "docker|podman|docker-compose down -v|--volumes",
        "crontab -r",
    ],
}
_ROWS = [(why, [set(part.split("|")) for part in row.split()]) for why, rows in _HAZARDS.items() for row in rows]

SQL_CLIENTS = {"psql", "mysql", "mariadb", "sqlite3", "duckdb", "sqlcmd", "clickhouse-client", "pgcli", "mycli"}
DESTRUCTIVE_SQL = re.compile(r"\b(drop|truncate)\s|\bdelete\s+from\b", re.IGNORECASE)


def hazards_of(words: Words) -> set[str]:
    """For git, the caller must first remove the options that come before the subcommand."""
    program = program_name(words[0]) if words else ""
    if program == "git" and _is_harmless_git(known(words[1:])):
        return set()
    return {why for why, (names, *wanted) in _ROWS if names & {program, "*"} and _matches(words, wanted, names)}


def _is_harmless_git(words: tuple[str, ...]) -> bool:
    unstages = words[:2] == ("restore", "--staged") and not any(word.startswith("-") for word in words[2:])
    return unstages or words in (("clean", "-n"), ("clean", "-nd"), ("clean", "-dn"), ("clean", "--dry-run"))


def _matches(words: Words, wanted: list[set[str]], programs: set[str]) -> bool:
    arguments = known(words[1:])
    operands = iter(word.lower() for word in arguments)
    for index, choices in enumerate(wanted):
        if all(choice.startswith("-") for choice in choices):
            unknown = None in words and "*" not in programs
            present = unknown or any(_is_option(word, choice) for word in arguments for choice in choices)
        elif index == 0 and (programs & {"git", "go"}):
            present = next(operands, "") in choices
        else:
            present = any(word in choices or word.split(":")[0] in choices for word in operands)
        if not present:
            return False
    return True


def _is_option(word: str, option: str) -> bool:
    if len(option) == 2 and option != "--":
        return bool(re.fullmatch(r"-[A-Za-z]+", word)) and option[1] in word
    # Long options can be abbreviated.
    return word == option or (word.startswith("--") and len(word) > 2 and option.startswith(word.partition("=")[0]))
