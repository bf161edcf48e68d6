"""An hour's work in acceptEdits, through the real command. Nobody is there, so any question would be a refusal."""

import io
import json
import sys
import zipfile
from pathlib import Path

from tests.support.model import call, say
from tests.support.programs import git, require

MAKEFILE = """build:
\tpython3 -m compileall -q app.py
test:
\tPYTHONPATH=deps python3 -m unittest -q
"""
APP = """import sys, greeting
from http.server import *

class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200), self.end_headers(), self.wfile.write(text().encode())

def text():
    return "TODO"

if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Page).serve_forever()
"""
TEST = """import app, unittest

class Text(unittest.TestCase):
    def test_it(self):
        self.assertEqual(app.text(), "ni hao")
"""


def wheel():
    files = {
        "greeting.py": "TEXT = 'ni hao'\n",
        "greeting-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n",
        "greeting-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "greeting-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def test_ordinary_work_asks_nothing(tianshu, model, project, home, serve, free_port, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.base_prefix, 'bin')}:/usr/bin:/bin")
    for program in ("bwrap", "make", "curl", "pip"):
        require(program)
    name = "greeting-1-py3-none-any.whl"
    registry = serve({"/simple/greeting/": f'<a href="/{name}">{name}</a>'.encode(), f"/{name}": wheel()})
    (home / ".config/pip").mkdir(parents=True)
    (home / ".config/pip/pip.conf").write_text(f"[global]\nindex-url = http://127.0.0.1:{registry.port}/simple\n")
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    files = {"Makefile": MAKEFILE, "app.py": APP, "test_app.py": TEST, ".env": "TOKEN=1"}
    for file, text in {**files, ".gitignore": ".env\ndeps\nbuild\n__pycache__\n"}.items():
        (project / file).write_text(text)
    model.will(
        call("grep", pattern="TODO"),
        call("bash", command="grep -rns TODO . | head; git status --short"),
        call("read_file", path="app.py"),
        call("edit_file", path="app.py", old_string='"TODO"', new_string="greeting.TEXT"),
        call("bash", command="python3 -m venv --without-pip build/venv"),
        call("bash", command="pip install -q --disable-pip-version-check --target deps greeting"),
        call("bash", command="make build && make test 2>&1 | tail -1"),
        call("bash", command=f"PYTHONPATH=deps python3 app.py {free_port}", background=True),
        call("bash", command=f"curl -s --retry 30 --retry-delay 1 --retry-connrefused localhost:{free_port}"),
        call("job", id=1, action="stop"),
        call("bash", command="rm -rf build && git add -A && git commit -qm 'Greet' && git log --stat"),
        say("Committed."),
    )

    done = tianshu("-m", "acceptEdits", "--output-format", "json", "Greet the visitor")

    results = [request.last_tool_result for request in model.requests[1:]]
    assert (json.loads(done.stdout)["refused"], done.returncode) == ([], 0), results
    assert not any("[exit" in result for result in results), results
    assert results[6].endswith("OK")
    assert results[8] == "ni hao"
    assert git(project, "ls-tree", "--name-only", "HEAD").split() == [".gitignore", "Makefile", "app.py", "test_app.py"]
