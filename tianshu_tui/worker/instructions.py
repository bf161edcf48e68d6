"""The text that every agent is given about its task, in addition to the prompt."""

from collections.abc import Sequence

MAX_HISTORY_CHARACTERS = 20_000

TASK_INSTRUCTIONS = (
    "You are working on a queued task, in a git worktree of its own. When you finish, your changes are committed and "
    "pushed for you. Ports $TIANSHU_PORT to $TIANSHU_PORT+9 are yours; `tianshu preview [PORT]` shows one to the user."
)


def with_history(earlier: Sequence[tuple[str, str]], prompt: str) -> str:
    """Puts the task's earlier prompts and answers before the prompt, for an agent that has lost that session."""
    history = "\n\n".join(f"I asked: {asked}\n\nYou answered: {answer}" for asked, answer in earlier)
    return f"Earlier in this task:\n\n{history[-MAX_HISTORY_CHARACTERS:]}\n\nNow: {prompt}" if earlier else prompt
