"""The `rewind` tool, with which the model asks the user to go back to an earlier prompt."""

from typing import Annotated

from msgspec import Struct
from pydantic import Field

from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.interfaces import Asker
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, ToolInput
from tianshu_tui.rewind.points import RewindPoint, prompt_points
from tianshu_tui.session.log import SessionLog

_YES = "Go back when this turn ends"


class RewindInput(ToolInput):
    """Ask to restore files and conversation to before a prompt, once this turn ends."""

    prompts_back: Annotated[int, Field(ge=1, description="1: the latest")]


class AgreedRewind(Struct):
    point: RewindPoint | None = None


def rewind(log: SessionLog, asker: Asker, agreed: AgreedRewind, args: RewindInput) -> Action:
    if args.prompts_back > len(points := prompt_points(log)):
        raise ToolError(f"This session has only {pluralize(len(points), 'prompt')}.")
    point = points[-args.prompts_back]

    async def run(_: CallContext) -> Output:
        question = f"The agent wants to take the files and the conversation back to {point.described}."
        if await asker.ask(question, ("Stay here", _YES), default="Stay here") != _YES:
            return Output(f"The user did not agree. They can type /rewind {point.name}.", "not agreed", failed=True)
        agreed.point = point
        return Output("Agreed. End your turn now.", "when the turn ends")

    return Action(point.described, Effects(), run)
