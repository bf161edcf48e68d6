"""The `ask_user` tool, which puts a question to the user."""

from pydantic import Field

from tianshu_tui.protocol.interfaces import Asker
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, ToolInput


class AskUserInput(ToolInput):
    """Ask the user for a decision. They pick a choice or type an answer."""

    question: str
    choices: list[str] = Field(default_factory=list, max_length=9)


def ask_user(asker: Asker, args: AskUserInput) -> Action:
    async def run(_: CallContext) -> Output:
        answer = await asker.ask(args.question, args.choices, typed="shown")
        if answer is None:
            return Output("Nobody answered. Take the safest choice, and say what you assumed.", summary="no answer")
        return Output(f"The user answered: {answer}", summary=answer)

    return Action(args.question, Effects(), run)
