"""Tracks a session's loaded skills. The log records them, so their text is sent again after a compaction drops it."""

import re
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path

from msgspec import field

from tianshu_tui.agent.observers import Observers
from tianshu_tui.base.masking import Masker
from tianshu_tui.base.values import Value
from tianshu_tui.extensions.documents import Document
from tianshu_tui.extensions.skills.catalog import SkillCatalog
from tianshu_tui.protocol.entries import Entry, Notice, SkillSwitched
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.events import Announced, Emit
from tianshu_tui.protocol.ops import Prompt

_LISTED, _LOADED = "skill listed:", "skill:"


class SessionSkills(Value):
    skill_catalog: SkillCatalog
    allow_reading: Callable[[set[Path]], None]  # Called with the folders of the loaded skills.
    masker: Masker
    emit: Emit
    _states: dict[str, str] = field(default_factory=dict)

    def attach(self, observers: Observers) -> None:
        async def refresh(thorough: bool) -> None:
            if thorough:
                await self.skill_catalog.refresh()

        observers.before_prefix.append(refresh)

    def apply(self, entry: Entry) -> None:
        if isinstance(entry, SkillSwitched):
            self._states[entry.name] = entry.state

    @property
    def loaded(self) -> list[str]:
        return [name for name, state in self._states.items() if state == "loaded"]

    async def find(self, name: str) -> Document:
        await self.skill_catalog.refresh()
        if skill := self.skill_catalog.skills.get(name := name.strip().lower()):
            return skill
        hint = "".join(f" Did you mean {match}?" for match in get_close_matches(name, self.skill_catalog.skills, n=1))
        raise ToolError(f"There is no skill {name}.{hint or ' /skill lists them.'}")

    def listing(self) -> list[Notice]:
        """Returns one notice for each skill, so that adding a skill later sends only one more line."""
        offered = (skill for skill in self.skill_catalog.skills.values() if not skill.user_only)
        return [Notice(_LISTED + skill.name, f"Skill {skill.name}: {skill.description}") for skill in offered]

    async def due(self, sent: Mapping[str, str], prompts: Sequence[Prompt], *, thorough: bool) -> list[Entry]:
        triggered = self._triggered(prompts)
        loaded = [skill for name in (*self.loaded, *triggered) if (skill := self.skill_catalog.skills.get(name))]
        self.allow_reading({skill.folder for skill in loaded if skill.folder})
        current = [*(self.listing() if thorough else ()), *map(_instructions, loaded)]
        present = {notice.topic for notice in current}
        for topic in sent:
            if topic not in present and topic.startswith((_LOADED, _LISTED) if thorough else _LOADED):
                ending = "no longer applies" if topic.startswith(_LOADED) else "is gone"
                current.append(Notice(topic, f"Skill {topic.partition(':')[2]} {ending}."))
        changed = [notice for notice in current if self.masker.mask(notice.text) != sent.get(notice.topic)]
        return [*(SkillSwitched(name, "loaded") for name in triggered), *changed]

    def _triggered(self, prompts: Sequence[Prompt]) -> list[str]:
        """Only text that the user typed triggers a skill, and a skill that the user turned off stays off."""
        typed = " ".join(word for prompt in prompts for word in prompt.text[: prompt.verbatim_from].lower().split())
        names = []
        for skill in self.skill_catalog.skills.values() if typed else ():
            trigger = next((trigger for trigger in skill.triggers if _contains_phrase(typed, trigger.lower())), None)
            if trigger and self._states.get(skill.name) not in ("loaded", "off"):
                self.emit(Announced(f'"{trigger}" loaded the skill {skill.name}. /skill off {skill.name} unloads it.'))
                names.append(skill.name)
        return names


def _contains_phrase(text: str, phrase: str) -> bool:
    """Matches whole words, except in languages that are written without spaces."""
    return phrase in text and bool(re.search(rf"(?<!\w(?=\w)){re.escape(phrase)}(?!(?<=\w)\w)", text, re.ASCII))


def _instructions(skill: Document) -> Notice:
    files = f" Its files are in {skill.folder}" if skill.folder else ""
    task = " $ARGUMENTS is the task that the user gave with it." if "$ARGUMENTS" in skill.body else ""
    body = skill.body.replace("${CLAUDE_SKILL_DIR}", str(skill.folder)) if skill.folder else skill.body
    return Notice(_LOADED + skill.name, f"Follow the skill {skill.name} until its task is done.{task}{files}\n{body}")
