"""The `skill` tool, with which the model loads and unloads skills."""

from tianshu_tui.extensions.skills.loading import SessionSkills
from tianshu_tui.protocol.entries import SkillSwitched
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, ToolInput


class SkillInput(ToolInput):
    """Load a listed skill that fits the task; `complete` unloads it."""

    name: str
    complete: bool = False


def skill(skills: SessionSkills, args: SkillInput) -> Action:
    async def run(_: CallContext) -> Output:
        found = await skills.find(args.name)
        is_loaded = found.name in skills.loaded
        if args.complete:
            facts = (SkillSwitched(found.name, "complete"),) if is_loaded else ()
            return Output("Unloaded.", "complete", facts=facts)
        if is_loaded:
            return Output("It is loaded already. Follow its notice.", "loaded")
        if found.user_only:
            raise ToolError(f"Only the user may load this skill, with /skill {found.name}.")
        return Output("Loaded. Its instructions follow.", "loaded", facts=(SkillSwitched(found.name, "loaded"),))

    return Action(args.name, Effects(), run)
