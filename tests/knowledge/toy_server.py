"""A language server for .toy files, where `oops` is an error. Its arguments: how to behave, and a file to log to."""

import json
import os
import sys

behaviour, log = sys.argv[1:]
with open(log, "a") as file:
    print(json.dumps({"pid": os.getpid(), "environment": dict(os.environ)}), file=file)


def send(**message):
    body = json.dumps(message)
    print(f"Content-Length: {len(body)}\r\n\r\n{body}", end="", flush=True)


while head := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    message = json.loads(sys.stdin.buffer.read(int(head.split()[1])))
    method, params = message["method"], message["params"]
    if behaviour == "crash":
        sys.exit("error: out of cheese")
    elif behaviour == "babble":
        print("Welcome!\r\n\r\n", flush=True)
    elif behaviour == "silent":
        continue
    elif "id" in message:
        send(id=message["id"], result={"capabilities": {}} if method == "initialize" else None)
    elif method in ("textDocument/didOpen", "textDocument/didChange"):
        document = params["textDocument"]
        lines = params.get("contentChanges", [document])[0]["text"].split("\n")
        errors = [{"message": "No.", "range": {"start": {"line": n}}} for n, line in enumerate(lines) if "oops" in line]
        send(method="textDocument/publishDiagnostics", params={**document, "diagnostics": errors})
