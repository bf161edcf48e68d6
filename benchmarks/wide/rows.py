"""What is timed. Rows run in this order. `{w.…}` stands for that part of the world, and `place` names one of places.

A tool's argument may also be a function of the world.
"""

import re
from typing import NamedTuple

from tests.support.model import Scripted, call, say
from tianshu_tui.engine.panels import PANELS

ENTER, ESC, CLEAR, TAB, DOWN, CTRL_A = "\r", "\x1b", "\x03", "\t", "\x1b[B", "\x01"
CTRL_F, CTRL_O, CTRL_R, CTRL_S, F1, PAGE_UP, CTRL_END = "\x06", "\x0f", "\x12", "\x13", "\x1bOP", "\x1b[5~", "\x1b[1;5F"


class Shell(NamedTuple):
    """The real command, until it exits or prints `until`."""

    line: str
    until: str = ""
    place: str = "usual"
    stdin: str = ""
    after: tuple = ()  # Rows that must come first, and are not timed.
    remark: str = ""
    replies: tuple = ()  # What the model answers before its usual reply.

    @property
    def name(self):
        return _named(f"tianshu {self.line}{self.remark}")


class Page(NamedTuple):
    """In Chromium: from asking for the path until the selector `until` shows."""

    path: str
    until: str
    place: str = "signed_in"
    after: tuple = ()

    @property
    def name(self):
        return _named(f"page {self.path}")


class Keys(NamedTuple):
    """In the app: from the last of `keys` until the screen shows the pattern `until`."""

    name: str
    keys: tuple[str, ...]
    until: str
    leave: str = ""
    after: tuple = ()


class Tool(NamedTuple):
    """In the app: from the model's call until the model has the result, which must hold `until`."""

    name: str
    reply: Scripted
    until: str = ""
    answer: tuple[str, ...] = ()  # What a dialog shows, and the keys that answer it.
    after: tuple = ()
    announces: str = ""  # With this, its time runs on until the work in the background has shown it.


def _named(line):
    return re.sub(r"{w\.|}| --database \S+", "", line)


def slash(line, until, leave="", after=()):
    return Keys(_named(line), (line, ENTER), until, leave, after)


def tool(label, until="", /, *, answer=(), after=(), **arguments):
    return Tool(f"tool {label}", call(label.split(",")[0], **arguments), until, answer, after)


def _patch(path):
    return f"*** Begin Patch\n*** Update File: {path}\n@@\n-# first\n+# First\n*** End Patch"


ANSWER = "All is well"
_NEW_SESSION = r"new session. /resume \w+"
_FILE_LIST = "Go back in these files"
_SIZES = ("small", "large")
_CHANGE = tool("bash, changing files", command="make -s change")
_WRITE = tool("write_file", "Created", path="new{n}.py", content="print(1)\n")
_GREP = tool("grep, one match", "small.py", pattern="# needle")
_JOB = tool("bash, in the background", "running", command="sleep 600", background=True)
_DELEGATE = tool("delegate", ANSWER, orders=[{"kind": "code_search", "objective": "Find the cache"}])
_INDEXING = tool("search_code, indexing", "small.py", query="where the needle is")
FIRST_TURN = Keys("the first turn", ("Hello", ENTER), ANSWER)
_TURN = Keys("a turn", ("Hello again", ENTER), ANSWER)
_CLEAR = slash("/clear", _NEW_SESSION, after=(_TURN,))
_ROLLBACK = Keys("/rollback", ("/rollback", ENTER, ENTER), "estored", after=(_CHANGE,))

_USUAL = (
    FIRST_TURN,
    _TURN,
    Keys("a key", ("Ж",), "Ж", CLEAR),
    Keys("palette", ("/",), "List the commands", CLEAR),
    Keys("palette, a name", ("/sta", "t"), "", CLEAR),
    Keys("palette, models", ("/model", " "), "thinker", CLEAR),
    Keys("palette, sessions", ("/resume", " "), r"\b[0-9a-f]{8}  ", CLEAR),
    Keys("palette, skills", ("/skill", " "), "skill1", CLEAR),
    Keys("palette, facts", ("/memory", " "), "Reword", CLEAR),
    Keys("palette, files", ("@",), r"small\.py", CLEAR),
    Keys("palette, a file", ("@part1", "9"), "", CLEAR),
    Keys("earlier prompts", (CTRL_R,), r"(?m)^\W*(\w{7} ){11}", ESC),
    Keys("key guide", (F1,), "Add a line", ESC),
    Keys("page up", (PAGE_UP,), "", CTRL_END),
    Keys("unfold all", (CTRL_O,), "", CTRL_O, (_GREP,)),
    Keys("select a block", (CTRL_S,), "copy", ESC),
    Keys("search the transcript", (CTRL_F, "e"), r"\d of [\d,]+", ESC),
    Keys("a mention", ("Read @large.py please", ENTER), ANSWER),
    Keys("!command", ("!echo $((6 * 7))th", ENTER), "42th"),
    *(tool(f"read_file, {size}", "def ", path=f"{size}.py", fresh=True) for size in _SIZES),
    tool("read_file, the end", "def ", path="large.py", offset=70_000),
    *(tool(f"edit_file, {size}", path=f"{size}.py", old_string="# first", new_string="# first\n") for size in _SIZES),
    *(tool(f"apply_patch, {size}", patch=_patch(f"{size}.py")) for size in _SIZES),
    tool("read_file, a definition", "pass", path="long.py", symbol="wanted"),
    tool("read_file, an outline", "An outline", path="long.py"),
    tool("read_file, a notebook", "[Cell 2, code]", path="study.ipynb"),
    tool("read_file, a PDF", "[Page 2]", path="paper.pdf"),
    tool("edit_file, with a syntax check", "long.py", path="long.py", old_string="# first", new_string="# first\n"),
    tool("edit_file, several edits", "long.py", path="long.py", edits=lambda world: world.edits),
    tool("edit_file, a notebook", "cell 1", path="study.ipynb", old_string="# first", new_string="# first\n"),
    _WRITE,
    tool("undo", after=(_WRITE,)),
    tool("bash, reading", "# ", command="head -1 small.py"),
    tool("bash, writing nothing", "42", command="python3 -c 'print(42)'"),
    tool("bash, a large file", "def ", command="cat large.py"),
    _CHANGE,
    _JOB,
    tool("job", "running", after=(_JOB,)),
    _GREP._replace(after=(_GREP,)),  # The first read of a new file also writes its access time.
    tool("grep, naming definitions", "wanted", pattern="^    pass"),
    tool("grep, everywhere", "def ", pattern="def "),
    tool("glob, one match", "small.py", pattern="**/small.py"),
    tool("glob, everything", ".py", pattern="**/*.py"),
    tool("ls", "src"),
    tool("diff", "part1", after=(_CHANGE,)),
    tool("git", "main", args="status"),
    tool("run_tests"),
    tool("deliver_task"),
    tool("todo", "0 of 1", items=[{"text": "Measure"}]),
    tool("skill", name="skill1"),
    tool("remember", fact="The cache lives in small.py.", files=["small.py"]),
    tool("ask_user", "Redis", answer=("esc dismiss", ENTER), question="Which cache?", choices=["Redis", "None"]),
    tool("plan_submit", answer=("esc dismiss", ENTER), after=(slash("/plan", "plan"),), steps=["Measure"]),
    tool(
        "plan_submit, a document",
        answer=("esc dismiss", ENTER),
        after=(slash("/plan", "plan"),),
        steps=lambda world: world.plan_steps,
        details=lambda world: world.plan_details,
    ),
    tool("web_fetch", "more", url="{w.site}/page"),
    tool("web_search", "Page", query="cache"),
    tool("mcp", "1 tool", server="mcp1"),
    tool("mcp__mcp1__get_forecast", "Sunny", city="Oslo"),
    _DELEGATE,
    tool("delegate, to your own", ANSWER, orders=[{"kind": "agent1", "objective": "Check the cache"}]),
    tool("council_convene", "Dissent", objective="Add a cache"),
    tool("team", "1 of 1", tasks=[{"id": "a", "objective": "Tidy it", "files": ["small.py"]}]),
    tool("rewind", answer=("esc dismiss", ESC), prompts_back=1),
    slash("/help", "says what each does"),
    slash("/keys", "Cockpit: Show"),
    slash("/status", "Tokens "),
    slash("/model", "thinker", ESC),
    slash("/effort", "4 high", ESC),
    slash("/mode", "bypass", ESC),
    slash("/plan", "plan"),
    slash("/accept", "(?i)accept"),
    slash("/evidence", "passed|No file"),
    slash("/permission", "web_search"),
    slash("/permissions", "web_search"),
    slash("/trust", "project"),
    slash("/sandbox", "(?i)bubblewrap|seatbelt"),
    slash("/context", "tokens|pin"),
    slash("/cost", "(?i)session"),
    slash("/debug cache", "(?i)hit|miss"),
    slash("/debug prompt", "last-request"),
    slash("/credits", "No server"),
    slash("/jobs", "sleep", ESC, (_JOB,)),
    slash("/subagents", "Find the cache", ESC, (_DELEGATE,)),
    slash("/mcp", "mcp1  "),
    slash("/skill", "skill9"),
    slash("/btw Why", ANSWER),
    slash("/init", ANSWER),
    slash("/rename Tidying", "now called"),
    slash("/command1", ANSWER),
    slash("/memory", r"(?m)^\W*0[0-9a-f]{3}  "),
    slash("/theme terminal", "(?i)theme|colours"),
    slash("/mouse on", "(?i)mouse"),
    *(slash(f"/cockpit {name}", "(?i)summary.*cache", ESC) for name in PANELS),
    slash("/diff turn", "Changes in the last turn", ESC, (_CHANGE,)),
    slash("/diff session", "Changes in this session", ESC, (_CHANGE,)),
    slash("/diff tree", "Changes in the working tree", ESC, (_CHANGE,)),
    Keys("/diff, the next file", ("/diff tree", ENTER, TAB), "", ESC, (_CHANGE,)),
    Keys("/diff, folding a file", ("/diff tree", ENTER, " "), "", ESC, (_CHANGE,)),
    slash("/review", ANSWER, after=(_CHANGE,)),
    slash("/pr", "(?i)gh|branch"),
    slash("/team", "no team|task done"),
    slash("/council Add a cache", "Dissent"),
    slash("/agents", "Add your own"),
    slash("/skills", "skill9"),  # Soon after /skill, the same list would still show.
    slash("/rewind", "Go back to before(?s:.*)part1", ESC, (_CHANGE,)),
    Keys("/rewind, an earlier prompt", ("/rewind", ENTER, DOWN), "", ESC, (_CHANGE, _CHANGE)),
    slash("/rollback", _FILE_LIST, ESC, (_CHANGE,))._replace(name="/rollback, its list of files"),
    Keys("/rollback, keeping all files", ("/rollback", ENTER, CTRL_A), r"\b0 to change", ESC, (_CHANGE,)),
    slash("/undo", "(?i)took back|undid|restored|removed|deleted", after=(_WRITE,)),
    _ROLLBACK,
    Keys("/redo", ("/redo", ENTER, ENTER), "Returned to", after=(_ROLLBACK,)),
    slash("/redo work/part1.py", "Restored work/part1", after=(_ROLLBACK,)),
    slash("/goal Make it quick", "The goal (is|ended)"),
    slash("/cancel-goal", "(?i)goal"),
    slash("/sessions", r"\d of [\d,]+", ESC),
    Keys("/sessions, searching", ("/sessions", ENTER, "ab"), r"\d of [\d,]+", ESC),
    slash("/sessions export", "Exported"),
    _CLEAR,
    slash("/new", _NEW_SESSION, after=(_TURN,)),
    slash("/resume {w.session}", "Continuing session", after=(_CLEAR,)),
    slash("/fork", "This is a fork"),
    slash("/compact", "Compacted"),
    _INDEXING,
    tool("search_code", "small.py", after=(_INDEXING,), query="needle"),
    Keys("/exit", ("/exit", ENTER, "2"), "Resume with", after=(_JOB,)),  # It asks, since a job runs.
)

_OUTLINE = tool("lsp, starting pyright", "def ", action="symbols", path="small.py")
_EMBEDDING = tool("search_code, embedding", "small.py", query="needle")._replace(announces="ranks by meaning")
_STDIO_CALL = tool("mcp__lab1__variable, starting on stdio", "UTF-8", name="LANG")
_DELETE = tool("bash, deleting ignored files", answer=("y allow", "y"), command="rm -r data")
_COMMIT = tool("bash, committing", "Step", command="echo >> small.py && git commit -am Step")

APP = {  # By place.
    "long_session": _USUAL,
    "with_language_server": (
        _OUTLINE,
        *(
            tool(f"lsp, {action}", until, after=(_OUTLINE,), action=action, path="small.py", symbol="haystack")
            for action, until in {"definition": "small.py", "hover": "haystack", "references": "small.py"}.items()
        ),
        tool("lsp, a long outline", "def ", after=(_OUTLINE,), action="symbols", path="long.py"),
        tool(
            "lsp, rename",
            "small.py",
            after=(_OUTLINE,),
            action="rename",
            path="small.py",
            symbol="straw",
            new_name="hay",
        ),
        tool(
            "edit_file, checked by pyright",
            "New errors",
            after=(_OUTLINE,),
            path="small.py",
            old_string="# needle",
            new_string="nowhere()  # needle",
        ),
    ),
    "with_embeddings": (_EMBEDDING, tool("search_code, by meaning", "small.py", after=(_EMBEDDING,), query="needle")),
    "with_ignored_files": (
        tool("bash, beside ignored files", "42", command="python3 -c 'print(42)'"),
        _ROLLBACK._replace(name="/rollback, a commit", after=(_COMMIT,)),
        _ROLLBACK._replace(name="/rollback, ignored files", until="Restored data/", after=(_DELETE,)),
        _DELETE,
    ),
    "with_stdio_servers": (
        _STDIO_CALL,
        tool("mcp__lab1__variable, on stdio", "UTF-8", after=(_STDIO_CALL,), name="LANG"),
        tool("mcp__lab1__flood, on stdio", "a line of output", after=(_STDIO_CALL,)),
    ),
}

_ADMIN = "admin --database {w.server.database_url}"
_CONNECT = Shell("worker connect", place="as_service")
_PREVIEW = Shell("preview add {w.site_port} --path /page", place="in_task")

PAGES = (
    *(Page(path, "form") for path in ("/sign-in", "/welcome?invitation={w.invitation}", "/device", "/oauth/authorize")),
    Page("/docs", "text=A ticket"),
    Page("/credits", "td:text('coder')"),
    Page("/tasks", "#tasks a"),
    Page("/tasks/{w.ended_task}", "#transcript .done"),
    Page("/tasks/{w.ended_task}#diff", "#diff-panel .file"),
    Page("/tasks/{w.open_task.id}#terminal", ".screen >> text=/[$#]/", "in_task"),
    Page("/tasks/{w.open_task.id}#preview", ".preview iframe", "in_task", (_PREVIEW,)),
)

SHELL = (
    *map(Shell, ("--version", "--help", "-p Hello", "--resume {w.session} -p Hello", "-p /status", "doctor", "demo")),
    *map(Shell, ("acp", "status", "logout", "login --help", "update --help")),
    *map(Shell, ("config show", "config set-approval acceptEdits", "config set-key deepseek sk-0123456789abcdef")),
    *map(Shell, ("config setup deepseek --key-env KEY", "config import -y")),
    *map(Shell, ("sessions list", "sessions list ab", "sessions show {w.session}", "sessions export {w.session}")),
    *map(Shell, ("usage", "usage --json", "--output-schema {w.schema} -p Hello")),
    *map(Shell, ("sessions delete {w.spare_session}", "mcp list", "mcp test", "mcp set-timeout mcp0 9000")),
    *map(Shell, ("mcp add --name more --url {w.mcp_url}", "mcp logout mcp0", "mcp remove mcp0")),
    Shell("doctor --live", replies=(call("get_code", name="door"), lambda request: say(request.last_tool_result))),
    Shell("mcp test", place="with_stdio_servers", remark=", on stdio"),
    Shell("mcp login vault", place="with_login"),
    Shell("mcp add-preset context7", place="never_started"),
    Shell("sidecar", until="token"),
    Shell("serve --port 0", until="Listening"),
    *(
        Shell(f"worker {line}", place="as_service", stdin="{w.connection}")
        for line in ("configure --name box", "trial")
    ),
    Shell("worker run", until="taking tasks", place="as_service"),
    _CONNECT,
    *(
        Shell(f"worker {name}", place="as_service", after=(_CONNECT,))
        for name in ("status", "logs", "install", "restart", "stop", "uninstall")
    ),
    _PREVIEW,
    *(Shell(f"preview {line}", place="in_task", after=(_PREVIEW,)) for line in ("list", "remove --all")),
    *(
        Shell(f"{_ADMIN} {line}", place="signed_in")
        for line in (
            *("add-user bob", "invite ada", "token ada", "mcp-token ada", "worker-token ada", "credit ada 5"),
            "release {w.wheel}",
        )
    ),
    *(
        Shell(line, place="signed_in")
        for line in (
            *("credits", "--remote -p Hello", "task list", "task show {w.ended_task}", "task wait {w.ended_task}"),
            *("task attach {w.ended_task}", "task approve {w.task_with_approval}", "task close {w.ended_task}"),
            *("task answer {w.task_with_question} Redis", "task send {w.task_with_question} Hurry"),
            *("task cancel {w.task_with_question}", "task delete {w.ended_task}", "task add --repo /a Fix"),
            "task push {w.unpushed_task}",
            f"{_ADMIN} revoke ada",
        )
    ),
)

UNTIMED = {
    "is what `worker install` starts and waits for": ("tianshu worker background",),
    "is /exit": ("/quit",),
}
