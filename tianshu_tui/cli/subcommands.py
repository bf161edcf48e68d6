"""The table of subcommands. Each is the module of that name, imported only when it is called."""

from importlib import import_module

import click

SUBCOMMANDS = {
    "acp": "Serve an editor, over the Agent Client Protocol.",
    "admin": "Manage a server's users, tokens, credit and releases.",
    "config": "Set up a provider, store a key, or show the settings.",
    "credits": "Show your balance and usage on a server.",
    "demo": "Watch a recorded model fix a bug. Needs no key.",
    "doctor": "Check this machine, and say how to fix any problem.",
    "login": "Sign in to a server.",
    "logout": "Sign out of a server.",
    "mcp": "Add, list, test or log in to MCP servers.",
    "preview": "Show a web server in a task's Preview tab, from inside the task.",
    "serve": "Run a server that holds a team's keys and credits.",
    "sessions": "List, show, export or delete this folder's sessions.",
    "sidecar": "Serve a desktop front end, over HTTP on loopback.",
    "status": "Show who is signed in to which server.",
    "task": "Hand a task to a worker, watch it and answer it.",
    "update": "Install the server's newest signed release.",
    "usage": "Show what your sessions have spent, by day, project and model.",
    "worker": "Make this machine take tasks from a server.",
}


def load(name: str) -> click.Command:
    command: click.Command = import_module(f"tianshu_tui.cli.{name}").command
    return command
