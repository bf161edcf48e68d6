"""Gives a session its skills, and lets it read the folders of those that are loaded."""

from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.agent.permissions import Permissions
from tianshu_tui.base.masking import Masker
from tianshu_tui.extensions.skills.catalog import SkillCatalog
from tianshu_tui.extensions.skills.loading import Skills
from tianshu_tui.protocol.events import Emit


def skills_from(skill_catalog: SkillCatalog, permissions: Permissions, masker: Masker, emit: Emit) -> Skills:
    opened: set[Path] = set()

    def let_read(folders: set[Path]) -> None:
        nonlocal opened
        boundary = permissions.boundary
        others = [folder for folder in boundary.readable if folder not in opened]
        opened = folders
        if (readable := (*others, *sorted(opened))) != boundary.readable:
            permissions.boundary = replace(boundary, readable=readable)

    return Skills(skill_catalog, let_read, masker, emit)
