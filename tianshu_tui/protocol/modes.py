"""The permission modes, and the focuses that limit which part of a project the agent works on."""

from enum import StrEnum


class Mode(StrEnum):
    PLAN = "plan"
    DEFAULT = "default"
    ACCEPT_EDITS = "acceptEdits"
    BYPASS = "bypass"

    @classmethod
    def _missing_(cls, value: object) -> "Mode | None":
        return MODE_NAMES.get(str(value))

    @property
    def strictness(self) -> int:
        return -list(Mode).index(self)

    @property
    def next(self) -> "Mode":
        """The mode that Shift+Tab switches to. It is never bypass."""
        return {Mode.PLAN: Mode.DEFAULT, Mode.DEFAULT: Mode.ACCEPT_EDITS}.get(self, Mode.PLAN)


class Focus(StrEnum):
    FULLSTACK = "fullstack"
    FRONTEND = "frontend"
    BACKEND = "backend"
    SIMPLE = "simple"
    SECURITY = "security"


MODE_NAMES: dict[str, Mode] = {
    **{mode.value: mode for mode in Mode},
    "manual": Mode.DEFAULT,
    "auto-safe": Mode.ACCEPT_EDITS,
    "dangerously-skip-permissions": Mode.BYPASS,
}
