"""Asks the user for what a command turned out to need, and tells the model the cause and the answer."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.workspace.sandbox import git_settings
from tianshu_tui.workspace.sandbox.grants import DOTENV, DOTENV_QUESTION, GitSetting, Grants
from tianshu_tui.workspace.sandbox.needs import needed_folder, needs_dotenv

_ALLOWED = "The user has now allowed it, so run the command again."


async def ask_about_files(
    grants: Grants, boundary: Boundary, dotenvs: Sequence[str], output: str, cwd: Path
) -> list[str]:
    notes = []
    is_needed = await asyncio.to_thread(needs_dotenv, output, dotenvs) if dotenvs else False
    if is_needed:
        allowed = await grants.ask(DOTENV, DOTENV_QUESTION)
        notes.append(f"It seems to need .env, which was hidden. {_ALLOWED if allowed else grants.why_not(DOTENV)}")
    if folder := await asyncio.to_thread(needed_folder, output, cwd, boundary):
        question = f"A command in the sandbox needs {folder}, which is outside the project. Let commands read it?"
        allowed = await grants.ask(str(folder), f"{question} Its secrets stay hidden.")
        notes.append(f"{folder} exists, but was hidden. {_ALLOWED if allowed else grants.why_not(str(folder))}")
    return notes


async def ask_about_setting(grants: Grants, boundary: Boundary, setting: GitSetting, *, failed: bool) -> str:
    key, value = setting
    folder = git_settings.hooks_folder(setting, boundary)
    # An installer that has only complained needs no second run. One that has failed does.
    if not failed and await asyncio.to_thread(git_settings.is_in_effect, setting, boundary):
        return f"Git's {key} is {value} already, so nothing is lost by that."
    risk = "Git's settings can make it run programs with your rights."
    if folder:
        risk = f"Commands can then write hooks to {boundary.shown(folder)}, which your own git runs with your rights."
    question = f'A command in the sandbox wants to set {key} to "{value}" in git\'s config. {risk}'
    cause = f"Git's {key} was not set to {value}, so what relies on it, such as hooks, is off."
    if not await grants.ask(setting.grant, question):
        return f"{cause} {grants.why_not(setting.grant)} Tell the user."
    try:
        await asyncio.to_thread(git_settings.save, setting, boundary)
    except OSError as error:
        return f"{cause} The user allowed it, but saving it failed: {error}"
    return f"It could not set git's {key}, and may have stopped there. {_ALLOWED}"
