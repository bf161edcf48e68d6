"""The options that an editor shows beside its prompt. Their values are the completions of /model and /effort."""

from acp import schema

from tianshu_tui.policy.choose_mode import MODE_DESCRIPTIONS
from tianshu_tui.protocol.drafting import Completed, Completion
from tianshu_tui.protocol.modes import Mode

ConfigOption = schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean
_IN_USE = "in use"
_CATEGORIES = {"mode": "mode", "model": "model", "effort": "thought_level"}


class OptionValues:
    FIRST_QUERY = "model "

    def __init__(self) -> None:
        self._values: dict[str, tuple[Completion, ...]] = {}

    @property
    def is_known(self) -> bool:
        return "effort" in self._values

    def learn(self, event: Completed) -> str | None:
        """Returns the query to complete next. The engine answers only the newest, so they go one by one."""
        self._values[event.request.query.strip()] = event.completions
        return "effort " if event.request.query == self.FIRST_QUERY else None

    def offers(self, name: str, value: str) -> bool:
        return any(choice.label == value for choice in self._values.get(name, ()))

    def options(self, mode: Mode) -> list[ConfigOption]:
        """The mode is among them, because an editor that gets options shows no other selector."""
        options = [_select("mode", mode.value, {it.value: why for it, why in MODE_DESCRIPTIONS.items()})]
        for name, choices in self._values.items():
            if current := next((choice.label for choice in choices if choice.note == _IN_USE), None):
                options.append(_select(name, current, {it.label: it.note.removeprefix(_IN_USE) for it in choices}))
        return options


def _select(name: str, current: str, notes: dict[str, str]) -> ConfigOption:
    values = [schema.SessionConfigSelectOption(value=it, name=it, description=notes[it] or None) for it in notes]
    return schema.SessionConfigOptionSelect(
        id=name, name=name.title(), category=_CATEGORIES[name], current_value=current, options=values
    )
