"""Decides whether the work may be called done, for `deliver_task` and whenever the model stops under a goal."""

from collections.abc import Callable

from tianshu_tui.agent.goals.evidence import PROSE, Evidence
from tianshu_tui.base.text import one_line
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Excused
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, ToolInput
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints


class DeliverTaskInput(ToolInput):
    """Only under a goal, when no check can prove the work: say why."""

    why_unchecked: str = ""


class DeliveryGate(Value):
    evidence: Evidence
    checkpoints: Checkpoints
    has_tests: Callable[[], bool]

    async def objection(self, *, excused: bool = False) -> str:
        """Says why the work is not done, or returns "". An excuse counts only if there is no check to run."""
        await self.checkpoints.catch_up()
        evidence = self.evidence
        proof, reason = evidence.of_work()
        if proof == "verified":
            return ""
        if proof == "failed":
            return f"Failed: {reason}. Fix it, and run the check again."
        changed = evidence.changed_since(evidence.work_began)
        only_prose = bool(changed) and all(map(PROSE.fullmatch, changed))
        if proof == "unverified" and not only_prose and self.has_tests():
            return f"Unverified: {reason}. Run the checks (run_tests finds the tests), with no || or ; after them."
        if excused or evidence.is_excused:
            return ""
        return f"{proof.capitalize()}: {reason}. Get a check to pass, or else call deliver_task with why_unchecked."

    def deliver_task(self, needs_proof: Callable[[], bool], args: DeliverTaskInput) -> Action:
        async def run(_: CallContext) -> Output:
            excuse = one_line(args.why_unchecked)
            objection = await self.objection(excused=bool(excuse))
            if not (self.evidence.files or needs_proof()):
                return Output("Accepted: no file has changed.", "nothing changed")
            if objection:
                return Output(f"Not accepted. {objection}", "sent back", failed=True)
            if self.evidence.of_work().proof == "verified":
                return Output("Accepted as verified.", "verified")
            facts = (Excused(excuse),) if excuse else ()
            return Output("Accepted as unchecked. Tell the user so.", "unchecked", facts=facts)

        return Action("", Effects(), run)
