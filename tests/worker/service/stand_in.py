"""Plays systemctl, loginctl, launchctl or schtasks: reads the real definition, and runs and restarts its command."""

import os
import plistlib
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

STATE = Path(sys.argv[1])
DEFINITION, ENABLED, PID, LINGER = (STATE / name for name in ("definition", "enabled", "pid", "linger"))


def command(program):
    text = Path(DEFINITION.read_text()).read_bytes()
    if program == "launchctl":
        return plistlib.loads(text)["ProgramArguments"]
    if program == "schtasks":
        return shlex.split(" ".join(part.text for part in ElementTree.fromstring(text).find(".//{*}Exec")))
    words = shlex.split(re.search("ExecStart=(.*)", text.decode())[1].replace("%%", "%").replace("$$", "$"))
    return [word.encode().decode("unicode_escape").encode("latin-1") for word in words]


def start(program):
    """In a bare environment, with no keyring."""
    words = command(program)
    child, stops = None, []
    signal.signal(signal.SIGTERM, lambda *_: (stops.append(True), child and child.terminate()))
    if pid := os.fork():
        PID.write_text(str(pid))
        return
    os.setsid()
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    while not stops:
        child = subprocess.Popen(words, env={"HOME": os.environ["HOME"], "PATH": "/nowhere"})
        if stops:  # The signal came while the child was starting.
            child.terminate()
        if child.wait() == 0:
            break
    PID.unlink()
    os._exit(0)


def stop():
    with suppress(FileNotFoundError, ProcessLookupError):
        os.kill(int(PID.read_text()), signal.SIGTERM)
        while PID.exists():
            time.sleep(0.01)


def act(program, *words):
    match [word for word in words if word not in ("--user", "--no-ask-password")]:
        case ["show", "--property=Version"] | ["daemon-reload"]:
            pass
        case ["show", "--property=ActiveState", *_]:
            print("active" if PID.exists() else "inactive")
        case ["enable", file] | ["/Create", "/TN", _, "/XML", file, "/F"]:
            if program != "launchctl":
                DEFINITION.write_text(file)
            ENABLED.touch()
        case ["disable", name] | ["/Change", "/TN", name, "/DISABLE"]:
            ENABLED.unlink(missing_ok=True)
            (STATE / "label").write_text(name.rpartition("/")[2])
        case ["bootstrap", _, file] if ENABLED.exists() and not PID.exists():
            DEFINITION.write_text(file)
            start(program)
        case ["start", _] | ["/Run", "/TN", _]:
            start(program)
        case ["stop", _] | ["bootout", _] | ["/End", "/TN", _]:
            stop()
        case ["is-enabled", _] if ENABLED.exists():
            print("enabled")
        case ["print", _] if PID.exists():
            pass
        case ["print-disabled", _]:
            if not ENABLED.exists() and (STATE / "label").exists():
                print(f'"{(STATE / "label").read_text()}" => disabled')
        case ["/Query", "/TN", _, "/XML"] if DEFINITION.exists():
            print(Path(DEFINITION.read_text()).read_text("utf-16"), "" if ENABLED.exists() else "<Enabled>false<")
        case ["/Delete", "/TN", _, "/F"]:
            DEFINITION.unlink()
        case ["enable-linger", _]:
            LINGER.touch()
        case ["show-user", *_]:
            print(f"Linger={'yes' if LINGER.exists() else 'no'}")
        case _:
            sys.exit("Refused")


act(*sys.argv[2:])
