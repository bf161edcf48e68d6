"""`tianshu` without a subcommand: the flags, and the choice between the app and a headless run."""

import sys
from pathlib import Path
from typing import Any, Literal

import click

from tianshu_tui import __version__
from tianshu_tui.cli.launch import has_terminal, launch_app, launch_headless, prepare_worktree, remote_option
from tianshu_tui.cli.subcommands import SUBCOMMANDS, load
from tianshu_tui.engine.options import Options
from tianshu_tui.protocol.modes import MODE_NAMES, Focus, Mode

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_MODES = click.Choice([*MODE_NAMES, *map(str, Focus)])
_RATES = {"manual": Mode.DEFAULT, "bypass": Mode.ACCEPT_EDITS}
_WORDS_FOR_FLAGS = {"version": "--version", "resume": "--resume ID"}  # Other tools have these as subcommands.
_EPILOG = "\b\nCommands:\n" + "\n".join(f"  {name:<10}{summary}" for name, summary in SUBCOMMANDS.items())


@click.command(epilog=_EPILOG)
@click.argument("words", nargs=-1, metavar="[PROMPT]")
@click.option("-p", "--prompt", metavar="PROMPT", help="Run one turn and print the answer.")
@click.option("--stdin", "wait_for_stdin", is_flag=True, help="Wait for piped input, however long it takes.")
@click.option("--new", is_flag=True, help="Start a new session.")
@click.option("--continue", "latest", is_flag=True, help="Continue this folder's latest session.")
@click.option("--resume", metavar="ID", help="Continue that session.")
@click.option("-C", "folder", type=_FOLDER, default=".", metavar="DIR", help="Start in that folder.")
@click.option("--worktree", metavar="NAME", help="Work in a git worktree and branch of that name.")
@click.option(
    "--add-dir", "add_dirs", type=_FOLDER, multiple=True, metavar="DIR", help="Treat it as part of the project."
)
@click.option("-m", "--mode", "modes", type=_MODES, multiple=True, metavar="MODE",
              help=f"Set the permission mode ({', '.join(Mode)}) or the focus ({', '.join(Focus)}).")  # fmt: skip
@click.option("--plan", is_flag=True, help="Only read, and change nothing.")
@click.option("--bypass", "--dangerously-skip-permissions", is_flag=True, help="Never ask for permission.")
@click.option(
    "--rate", type=click.Choice(list(_RATES)), help="manual means -m default, and bypass means -m acceptEdits."
)
@click.option("--model", metavar="[PROVIDER/]ID", help="Use that model.")
@click.option("--effort", metavar="LEVEL", help="Set how hard the model thinks.")
@click.option("--max-turns", type=click.IntRange(min=1), metavar="N", help="Stop a turn after N steps.")
@click.option("--max-cost", type=click.FloatRange(min=0), metavar="USD", help="Stop before spending more.")
@click.option("--output-format", type=click.Choice(["text", "json", "stream-json"]), default="text",
              help="Choose what a run with a PROMPT prints.")  # fmt: skip
@click.option("--output-schema", "schema_file", type=click.Path(exists=True, dir_okay=False, path_type=Path),
              metavar="FILE", help="Answer with JSON that fits this JSON Schema.")  # fmt: skip
@click.option("--allow", multiple=True, metavar="RULE", help="Allow calls that match, such as 'bash(npm test:*)'.")
@click.option("--deny", multiple=True, metavar="RULE", help="Refuse calls that match, such as 'read_file(.env)'.")
@click.option("--trust", is_flag=True, help="Accept this project's settings, hooks and servers for this run.")
@click.option("--append-system-prompt", default="", metavar="TEXT", help="Add standing instructions.")
@remote_option
@click.version_option(__version__, message="tianshu %(version)s")
def command(
    *,
    words: tuple[str, ...],
    prompt: str | None,
    wait_for_stdin: bool,
    new: bool,
    latest: bool,
    worktree: str | None,
    modes: tuple[str, ...],
    plan: bool,
    bypass: bool,
    rate: str | None,
    output_format: str,
    schema_file: Path | None,
    **options: Any,
) -> int:
    """Tianshu is a coding agent for the terminal. Without a PROMPT it opens full screen."""
    if new + latest + (options["resume"] is not None) > 1:
        raise click.UsageError("Give only one of --new, --continue and --resume.")
    if any(prompt in option.opts for option in command.params if isinstance(option, click.Option)):
        raise click.UsageError(f'-p took {prompt} for the prompt. Put the flags first, and then -p "PROMPT".')
    if words and prompt is not None:
        raise click.UsageError("Give the prompt once, in quotes: either after -p or by itself.")
    if words:
        _reject_misplaced_subcommand(words)
        prompt = " ".join(words)
    if schema_file:
        from tianshu_tui.agent.answer_schema import read_schema

        options["output_schema"] = read_schema(schema_file)
    if worktree is not None:
        options["folder"] = prepare_worktree(options["folder"], worktree)
    full_screen = prompt is None and not wait_for_stdin and output_format == "text" and not schema_file
    full_screen = full_screen and has_terminal() and sys.stdout.isatty()
    start: Literal["new", "continue", "as_configured"]
    start = "continue" if latest else "as_configured" if full_screen and not new else "new"
    chosen = Options(
        start=start,
        full_screen=full_screen,
        glimpses=full_screen,
        mode=_chosen_mode(modes, plan, bypass, rate),
        focus=_chosen_focus(modes),
        attended=output_format == "text" and has_terminal(),
        **options,
    )
    return launch_app(chosen) if full_screen else launch_headless(chosen, prompt or "", output_format, wait_for_stdin)


def _reject_misplaced_subcommand(words: tuple[str, ...]) -> None:
    """A misplaced or misspelt subcommand would otherwise go to the model as a prompt, with any key in its arguments."""
    word, meant = words[0], _similar_subcommand(words)
    if meant == word:
        raise click.UsageError(f"`{word}` must come first, before any flag. To send it as a prompt, use -p.")
    if meant:
        raise click.UsageError(f"Did you mean `tianshu {meant}`? To send `{word}` as a prompt, use -p.")


def _similar_subcommand(words: tuple[str, ...]) -> str | None:
    """Finds a close match for up to three words, or a loose match if the second word is one of its subcommands."""
    import difflib

    if not words[0].isalpha():
        return None
    if len(words) == 1 and words[0] in _WORDS_FOR_FLAGS:
        return _WORDS_FOR_FLAGS[words[0]]
    if len(words) <= 3 and (close := difflib.get_close_matches(words[0], SUBCOMMANDS, cutoff=0.82)):
        return close[0]
    for name in difflib.get_close_matches(words[0], SUBCOMMANDS, cutoff=0.65) if words[1:] else ():
        if isinstance(group := load(name), click.Group) and words[1] in group.commands:
            return name
    return None


def _chosen_focus(names: tuple[str, ...]) -> Focus:
    focuses = {Focus(name) for name in names if name not in MODE_NAMES}
    if len(focuses) > 1:
        raise click.UsageError(f"The flags ask for {' and '.join(sorted(focuses))}. Choose one focus.")
    return focuses.pop() if focuses else Focus.FULLSTACK


def _chosen_mode(names: tuple[str, ...], plan: bool, bypass: bool, rate: str | None) -> Mode | None:
    flagged = [Mode.PLAN] * plan + [Mode.BYPASS] * bypass + ([_RATES[rate]] if rate else [])
    modes = {*flagged, *(MODE_NAMES[name] for name in names if name in MODE_NAMES)}
    if len(modes) > 1:
        raise click.UsageError(f"The flags ask for {' and '.join(sorted(modes))}. Choose one permission mode.")
    return modes.pop() if modes else None
