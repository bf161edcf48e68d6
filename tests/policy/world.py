"""A project with secrets, links and neighbours, and a short way to ask the policy about it."""

from msgspec.structs import replace

from tests.support.programs import git
from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.policy.decide import decide
from tianshu_tui.policy.rules import Rule, RuleSet
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import Command, Effects

MARKER = "s3cr3t-marker"

FILES = {
    "app/.gitignore": ".env\nbuild/\nnode_modules/\ndata/\n",
    "app/.env": f"KEY={MARKER}\n",
    "app/.env.example": "KEY=\n",
    "app/README.md": "# App\n",
    "app/a.py": "KEY = 1\n",
    "app/b.py": "print('b')\n",
    "app/package.json": '{"name": "app"}\n',
    "app/my notes.txt": "notes\n",
    "app/src/a.py": "foo = 1\n",
    "app/src/tokenizer.py": "KEY = 2\n",
    "app/dist/kept.js": "tracked\n",
    "app/build/out.o": "",
    "app/data/rows.csv": "1,2\n",
    "app/node_modules/left/index.js": "",
    "app-old/a.py": f"KEY={MARKER}\n",
    "outside/notes.txt": f"KEY={MARKER}\n",
    "added/lib.py": "",
    "home/.ssh/id_ed25519": MARKER,
    "home/.tianshu/config.json": "{}",
    "home/.tianshu/artifacts/output.txt": "",
    "home/venv/lib/python3.11/site-packages/httpx/_api.py": "",
}
LINKS = {"app/vendor": "outside", "app/shortcut": "outside/notes.txt", "app/innocent": "app/.env"}


class World:
    def __init__(self, root):
        self.root, self.project, self.home = root, root / "app", root / "home"
        for name, text in FILES.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        for name, target in LINKS.items():
            (root / name).symlink_to(root / target)
        git(self.project, "init", "-q", "-b", "main")
        self.commit()
        (self.project / "b.py").write_text("print('changed')\n")
        own = self.home / ".tianshu"
        self.boundary = Boundary(
            project=self.project, extra=(root / "added",), readable=(own / "artifacts",), own=(own,), home=self.home
        )

    def commit(self, *ignored):
        git(self.project, "add", "-f", "README.md", *ignored)
        git(self.project, "add", ".")
        git(self.project, "commit", "-qm", "Save")

    def path(self, name):
        return (self.home / name[2:] if name.startswith("~/") else self.project / name).resolve()

    def judge(self, call, mode=Mode.DEFAULT, *, allow=(), ask=(), deny=(), boundary=None, **how):
        """A call is a command, or `read_file PATH` or `edit_file PATH`."""
        tool, _, name = call.partition(" ")
        if tool == "read_file":
            effects = Effects(reads=(self.path(name),))
        elif tool in ("edit_file", "write_file", "apply_patch"):
            effects = Effects(writes=tuple(map(self.path, name.split())))
        else:
            tool, effects = "bash", Effects(runs=Command(call, self.project))
        rules = RuleSet(*(tuple(Rule.parse(str(rule)) for rule in rules) for rules in (allow, ask, deny)))
        return decide(tool, effects, mode, rules, replace(self.boundary, **boundary or {}), **how)
