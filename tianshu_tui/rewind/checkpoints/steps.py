"""What a rewind would do to one file."""

from pathlib import Path

from msgspec import field
from msgspec.structs import replace

from tianshu_tui.base.values import Value
from tianshu_tui.policy.secrets import is_secret
from tianshu_tui.rewind.checkpoints.versions import NOT_KEPT, FileContent, LargeContent
from tianshu_tui.workspace.files.changes import unified_diff

OVERLAP = "was edited since, in the same place as the agent's change"
GONE = "was moved or deleted after the agent's change"
UNSURE = "was changed either by a command or by you"


class FileRestore(Value):
    path: Path
    label: str  # Git's files that only make sense together share one, and are kept or restored as one.
    now: FileContent | None
    wanted: FileContent | None  # What to write by default. It keeps the changes that are in doubt.
    doubt: str = ""  # Follows the label in a sentence.
    forced_content: FileContent | None = None  # What to write if the user agrees to lose those changes.
    git_folder: str = ""
    sources: dict[bytes, Path] = field(default_factory=dict)  # Where each `LargeContent` is kept, by its data.
    logged: tuple[tuple[FileContent | None, FileContent | None, bool], ...] = ()  # Before, after, and if unsure.

    @property
    def can_be_written(self) -> bool:
        contents = [content for content in (self.wanted, self.forced_content) if content and content != self.now]
        large = {content.data for content in contents if isinstance(content, LargeContent)}
        is_unread = any(content and content.mode == NOT_KEPT for content in (self.now, *contents))
        return not is_unread and large <= self.sources.keys()

    def forced(self) -> "FileRestore":
        """Returns the step that also reverts the changes that are in doubt."""
        return replace(self, wanted=self.forced_content, doubt="")

    def kept(self) -> "FileRestore":
        return replace(self, wanted=self.now)

    def diff(self) -> str:
        contents = (self.now, self.wanted)
        if self.git_folder or self.now == self.wanted:
            return ""
        # A NUL makes the diff say only that the files differ.
        is_hidden = is_secret(self.path) or any(isinstance(each, LargeContent) for each in contents)
        text = unified_diff(
            self.label, *(each if each is None else b"\0" if is_hidden else each.data for each in contents)
        )
        if self.now and self.wanted and self.now.mode != self.wanted.mode and len(self.wanted.mode) == 4:
            return f"{text}Its permissions become {int(self.wanted.mode, 8):o}.\n"
        return text
