"""Tables of well-known programs. A command that uses an option which is not listed is not read-only.

Options are written as `parse_options` takes them. One that takes a value in GNU's version of a program but not in
BSD's, or the other way round, is listed without its `=`, so that the next word is never overlooked as a file.
"""

import re
from typing import Literal

from tianshu_tui.base.values import Value

# ruff: noqa: SIM905


class CliSpec(Value):
    options: str = ""
    operands: Literal["files", "names", "text"] = "files"  # With "names", file contents are not shown.
    harmless: bool = True  # No argument can make it write or run anything.
    script: str = ""  # A pattern that its first operand, or each -e, has to match.
    max_operands: int | None = None  # A further operand would be an output file.


_DIGITS = "-0123456789"
_SED_ADDRESS = r"(?:\d+|\$|/(?:[^/\\\[\n]|\\.|\[[\w ^*.+-]+\])*/)"
_SED_SUBSTITUTION = "|".join(
    rf"s{d}(?:[^{d}\\\[\n]|\\.|\[(?:[\w ^*.+-]+|\[:\w+:\])\])*{d}(?:[^{d}\\\n]|\\.)*{d}[gpiI\d]*"
    for d in ("/", r"\|", "#")
)
_SED_STEP = rf"(?:{_SED_ADDRESS}(?:,(?:{_SED_ADDRESS}|\+\d+))?)?!?(?:[pdq=l]|{_SED_SUBSTITUTION})"
_AWK_TERM = r"(?:\$?(?:\d+|NF|NR)\b|\"[\w :,.-]*\")"
_AWK_TEST = rf"(?:/[\w ^$.*|-]+/|{_AWK_TERM} *(?:[<>]=?|[=!]=) *{_AWK_TERM})"
_CHECKSUM = CliSpec("-bt --tag")
_GREP = CliSpec(
    f"{_DIGITS} -EFGPivwxcLloqsbHhnTaIrRz -emABC= --regexp= --max-count= --include= --exclude= --exclude-dir= "
    "--color --colour --after-context= --before-context= --recursive --line-number --ignore-case --count "
    "--invert-match --word-regexp --fixed-strings --extended-regexp --perl-regexp --only-matching --quiet --null "
    "--files-with-matches --files-without-match --no-filename --with-filename --line-buffered --binary-files=",
    script=".*",
)
# The options that decide which files ripgrep opens.
RIPGREP_FILTERS = "-u. -gtTd= --glob= --iglob= --type= --type-not= --max-depth= --hidden --no-ignore --no-ignore-vcs"

READ_ONLY = {
    ":": CliSpec(operands="text"),
    "true": CliSpec(operands="text"),
    "false": CliSpec(operands="text"),
    "echo": CliSpec("-neE", "text"),
    "printf": CliSpec(operands="text", harmless=False, script=r"(?:[^%]|%%|%-?\d*s)*"),
    "pwd": CliSpec("-LP", "text"),
    "whoami": CliSpec(operands="text"),
    "id": CliSpec("-ugGn", "text"),
    "uname": CliSpec("-amnoprsv", "text"),
    "nproc": CliSpec("--all", "text"),
    "date": CliSpec("-uR --utc --iso-8601", "text", harmless=False, script=r"\+.*", max_operands=0),
    "sleep": CliSpec(operands="text"),
    "seq": CliSpec("-w -s=", "text"),
    "basename": CliSpec("-a -s=", "text"),
    "dirname": CliSpec(operands="text"),
    "which": CliSpec("-a", "text"),
    "type": CliSpec("-apt", "text"),
    "tr": CliSpec("-cCds", "text"),
    "cd": CliSpec(operands="names"),
    "test": CliSpec("-defrswxLnz", "names", harmless=False, max_operands=1),
    "ls": CliSpec(
        "-1aAbBcCdfFgGhiklmnopqQrRsStuUvxX --all --almost-all --color --classify --directory --human-readable "
        "--recursive --reverse --group-directories-first --full-time --sort= --time-style= --ignore=",
        "names",
    ),
    "tree": CliSpec("-adfFhinpsCD -LIP= --dirsfirst --gitignore --noreport --prune --du", "names", harmless=False),
    "stat": CliSpec("-fLtx -c= --format= --printf=", "names"),
    "du": CliSpec("-abchkmsx -d= --max-depth= --exclude= --summarize --human-readable --apparent-size", "names"),
    "df": CliSpec("-hHikPT", "names"),
    "realpath": CliSpec("-emqs", "names"),
    "readlink": CliSpec("-efmn", "names"),
    "file": CliSpec("-bhiL --brief --mime --mime-type", "names", harmless=False),
    "wc": CliSpec("-clmwL --bytes --chars --lines --words", "names"),
    "cat": CliSpec("-AbeEnstTuv --number --show-all"),
    "tac": CliSpec(),
    "rev": CliSpec(),
    "nl": CliSpec("-bnsvw="),
    "head": CliSpec(f"{_DIGITS} -qv -cn= --bytes= --lines="),
    "tail": CliSpec(f"{_DIGITS} -fFqrv -cn= --bytes= --lines="),
    "cut": CliSpec("-s -bcdf= --complement --delimiter= --fields= --characters="),
    "paste": CliSpec("-s -d="),
    "column": CliSpec("-tx -cs="),
    "comm": CliSpec("-123"),
    "cmp": CliSpec("-bls"),
    "od": CliSpec("-abcdovx -AjNt="),
    "hexdump": CliSpec("-Ccvx -ns="),
    "md5sum": _CHECKSUM,
    "sha1sum": _CHECKSUM,
    "sha256sum": _CHECKSUM,
    "sort": CliSpec("-bdfghMnrsuVz -kt= --reverse --unique --numeric-sort --key=", harmless=False),
    "uniq": CliSpec("-cdiu -fs= --count", harmless=False, max_operands=1),
    "diff": CliSpec("-abBciNpqrsuwy -U= --brief --color --recursive --unified --side-by-side"),
    "grep": _GREP,
    "egrep": _GREP,
    "fgrep": _GREP,
    "rg": CliSpec(
        f"{RIPGREP_FILTERS} -0abcFHiIlnNopPqsSUvwx -eABCmMr= --regexp= --context= --after-context= --before-context= "
        "--max-count= --max-columns= --replace= --color= --sort= --files --files-with-matches --files-without-match "
        "--count --count-matches --fixed-strings --ignore-case --smart-case --case-sensitive --line-number --column "
        "--no-line-number --heading --no-heading --no-filename --with-filename --only-matching --invert-match "
        "--word-regexp --multiline --multiline-dotall --pcre2 --json --vimgrep --stats --trim --no-messages --quiet",
        harmless=False,
        script=".*",
    ),
    "sed": CliSpec("-nEr -e= --quiet", harmless=False, script=rf"{_SED_STEP}(?: *; *{_SED_STEP})*;?"),
    "awk": CliSpec(
        "-F=",
        harmless=False,
        script=rf"(?:{_AWK_TEST}(?: *&& *{_AWK_TEST})*|END)? *(?:\{{ *print(?:[ ,]*{_AWK_TERM})* *\}})?",
    ),
    "jq": CliSpec(
        "-cCejMnrRsS --compact-output --raw-output --slurp --sort-keys --tab",
        harmless=False,
        script=r"(?!.*(?:(?<![.\w])env\b|ENV|import|include|modulemeta)).*",
    ),
}

# The tests of `find`, with the number of words that each takes.
FIND_TESTS = {
    **dict.fromkeys("( ) ! -a -and -o -or -not -print -print0 -prune -quit -ls -empty -depth -xdev".split(), 0),
    **dict.fromkeys("-true -false -readable -writable -executable".split(), 0),
    **dict.fromkeys("-name -iname -path -ipath -wholename -regex -iregex -regextype -type -size -perm".split(), 1),
    **dict.fromkeys("-maxdepth -mindepth -mtime -mmin -ctime -cmin -newer -newermt -user -group -printf".split(), 1),
}

# Programs whose `--version` depends on nothing in the project.
VERSIONED = {*READ_ONLY, "git", "find", "bash", "python", "python3", "node", "ruby", "gcc", "clang", "make", "cmake"}

# Programs that change the files they are given: all of them, or only the last.
WRITERS: dict[str, Literal["all", "last"]] = {
    **dict.fromkeys("rm rmdir unlink shred mv touch mkdir tee truncate chmod chown chgrp".split(), "all"),
    **dict.fromkeys(("cp", "ln", "install"), "last"),
}

# These programs only run the rest of their arguments. Each has its options, and its number of own operands.
WRAPPERS = {
    "env": ("-i -u= --unset=", 0),
    "command": ("", 0),
    "builtin": ("", 0),
    "exec": ("", 0),
    "time": ("-p", 0),
    "nice": ("-n=", 0),
    "timeout": ("-v -ks= --foreground --preserve-status --kill-after= --signal=", 1),
    "stdbuf": ("-ioe=", 0),
    "xargs": ("-0rt -dILnP= --null --no-run-if-empty --max-args= --max-procs=", 0),
}

# These also run the rest of their arguments, but an allow rule must name the runner as well.
RUNNERS = [
    tuple(runner.split())
    for runner in (
        *("sudo", "doas", "nohup", "setsid", "watch", "noglob", "nocorrect", "coproc", "busybox", "ionice", "flock"),
        *("npx", "bunx", "uvx", "npm exec", "pnpm exec", "pnpm dlx", "yarn exec", "yarn dlx", "bundle exec"),
        *("uv run", "poetry run", "pipenv run", "pdm run", "hatch run", "pipx run", "python -m", "python3 -m"),
        *WRAPPERS,
    )
]
SHELLS = {"sh", "bash", "zsh", "dash", "ksh"}

# Allowing one of these for the session would allow anything, or let anything leave the machine.
NEVER_GRANTED = re.compile(
    r"""(python|pypy|ipython|ruby|perl|php|lua|node|tclsh)[\d.]*w? | py | nodejs | tsx | ts-node | java | rscript
    | (ba|z|da|k|c|tc|fi)?sh | nu | pwsh | powershell | cmd | osascript | eval | source | \. | trap | alias | hash
    | [gmn]?awk | g?sed | find | fd | parallel | su | chroot | strace | script | tmux | screen | n?vim? | emacs
    | export | declare | typeset | local | readonly | set | unset | read | shopt | setopt | enable
    | curl | wget | ssh | scp | sftp | rsync | nc | ncat | socat | open | xdg-open
    | psql | mysql | mariadb | sqlite3 | duckdb | mongosh | redis-cli
    | (docker|podman|kubectl)(\ compose)?\ (run|exec) | (deno|bun)\ (eval|x) | deno\ run | npm\ x | uv\ tool | gh\ api
    | git\ (config|submodule|bisect|difftool|mergetool|credential)""",
    re.VERBOSE,
)

# Commands whose next word picks what they do, and so belongs to their prefix.
WITH_SUBCOMMANDS = {
    *"git npm pnpm yarn bun deno cargo go pip pip3 uv poetry pdm hatch conda gem bundle composer dotnet".split(),
    *"docker podman kubectl helm terraform tofu pulumi gh brew apt apt-get systemctl swift flutter dart mix".split(),
    *"aws gcloud az rails rustup vercel netlify fly firebase wrangler".split(),
    *("npm run", "pnpm run", "yarn run", "bun run", "deno task", "uv pip", "docker compose", "go mod"),
    *("gh pr", "gh issue", "gh run", "gh repo", "gh release"),
}

# Variables that can be set without changing which program runs or what it loads. zsh ties some lower-case ones to
# PATH and its like.
HARMLESS_VARIABLE = re.compile(
    r"LANG|LC_[A-Z]+|TZ|TERM|COLUMNS|NO_COLOR|FORCE_COLOR|CI|DEBUG|NODE_ENV|RUST_BACKTRACE|RUST_LOG|CGO_ENABLED"
    r"|PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE|(?!.*(?:path|proxy|npm_)|argv$|commands$)[a-z][a-z0-9_]*"
)
# These variables hold no secrets, so a command may print them.
PUBLIC_VARIABLE = re.compile(r"HOME|PWD|OLDPWD|PATH|USER|SHELL|LANG|TERM|TMPDIR|VIRTUAL_ENV|NODE_ENV|[?#]|")

DEPENDENCY_FOLDERS = {
    "node_modules",
    ".venv",
    "__pycache__",
}  # These need not be ignored to be known for what they are.
BUILD_FOLDERS = {
    *"build dist out target node_modules coverage htmlcov bin obj _build .build .next .nuxt .turbo .gradle".split(),
    *"venv .venv .tox __pycache__ .pytest_cache .mypy_cache .ruff_cache .cache .parcel-cache .svelte-kit".split(),
}
