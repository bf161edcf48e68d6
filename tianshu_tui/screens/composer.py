"""What the keys do around the draft: sending, the palette, history, the key guide, images and the editor."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from tianshu_tui.presentation.keys import guide
from tianshu_tui.presentation.prompt_syntax import is_own_command
from tianshu_tui.protocol.drafting import (
    Complete,
    Completed,
    Completion,
    ImagePasted,
    NothingWaited,
    OpenPrompt,
    PasteImage,
    PromptOpened,
    Remember,
    TakeBack,
)
from tianshu_tui.protocol.events import (
    Announced,
    ApprovalRequested,
    BecameBusy,
    BecameIdle,
    Emit,
    Event,
    PromptReturned,
    QuestionAsked,
)
from tianshu_tui.protocol.ops import Op
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.widgets import keys
from tianshu_tui.widgets.keys import Hints, hint, keys_of
from tianshu_tui.widgets.prompt import PromptBox

if TYPE_CHECKING:
    from textual.widget import Widget

    from tianshu_tui.widgets.history import History
    from tianshu_tui.widgets.menu import Menu

_COMMAND = re.compile(r"/([\w:-]*(?: .{0,200})?)")
_MENTION = re.compile(r'(?<![\w@/\\+%-])@(?:"([^"]{0,200})|([^\s"@]{0,200}))$', re.ASCII)
_IMAGE_FILE = re.compile(r".{1,1000}\.(png|jpe?g|gif|webp)['\"]?\s*", re.IGNORECASE)
_MENU_KEYS = ("send", "complete", "previous", "next", "searchHistory", "guide", "interrupt", "clearOrQuit")
_KEYS = (*_MENU_KEYS, "editor", "pasteImage")


class Composer:
    def __init__(self, prompt: PromptBox, submit: Callable[[Op], None], tell: Emit, below_menu: "Widget") -> None:
        self._prompt, self._submit, self._tell, self._below_menu = prompt, submit, tell, below_menu
        self._showing: Literal["completions", "history", "keys"] | None = None
        self._wanted: Complete | None = None
        self._answered = False  # The menu holds the answer to `_wanted`.
        self._take_on_arrival = False
        self._seen = ("", 0, 0)
        self._settled = ""  # A draft that the user did not type, or closed the menu on, opens no menu.
        self._busy = False
        prompt.intercept, prompt.after_change, prompt.after_paste = self._press, self._follow_draft, self._pasted
        keys.rebound.clear()
        submit(OpenPrompt())

    @cached_property
    def _menu(self) -> "Menu":
        from tianshu_tui.widgets.menu import Menu

        self._prompt.screen.mount(menu := Menu(), before=self._below_menu)
        return menu

    @cached_property
    def _history(self) -> "History":
        from tianshu_tui.widgets.history import History

        return History()

    def show(self, event: Event) -> None:
        match event:
            case Completed(request, completions) if request == self._wanted:
                self._offer(request, completions)
            case PromptOpened(history, rebound):
                self._history.add_older(history)
                if self._showing == "history":
                    self._search()
                keys.rebind(self._prompt.app, rebound)
            case PromptReturned(text):
                self._prompt.take_back(text)
                self._close()
            case ImagePasted(pasted, label):
                self._place_image(pasted, label)
            case NothingWaited() if not self._prompt.text:
                self._recall(1)
            case BecameBusy() | BecameIdle():
                self._busy = isinstance(event, BecameBusy)
                self._advise()
            case ApprovalRequested() | QuestionAsked():
                self._close()

    def _press(self, key: str) -> bool:
        """Whether the key has been dealt with."""
        if (name := next((name for name in _KEYS if key in keys_of(name)), None)) is None:
            return False
        self._follow_draft()
        return (self._showing is not None and self._press_in_menu(name)) or self._press_in_draft(name)

    def _press_in_draft(self, name: str) -> bool:
        prompt = self._prompt
        match name:
            case "send":
                self._send()
            case "complete" if self._wanted and not self._answered:
                self._take_on_arrival = True
            case "complete" if self._busy:
                self._send(queued=True)
            case "previous" if self._busy and not prompt.text:
                self._submit(TakeBack())
            case "previous" | "next":
                self._go_up_or_down(up=name == "previous")
            case "searchHistory":
                self._close()
                self._search()
            case "guide":
                self._show_keys()
            case "pasteImage":
                self._submit(PasteImage())
            case "editor":
                prompt.run_worker(self._edit())
            case _:
                return False
        return True

    def _press_in_menu(self, name: str) -> bool:
        menu = self._menu
        if name in ("previous", "next") or (name == "searchHistory" and self._showing == "history"):
            menu.move(-1 if name == "previous" else 1)
        elif self._showing == "keys" and name in _MENU_KEYS:
            if self._prompt.text == "?":
                self._prompt.clear()
            self._close()
        elif name == "interrupt" or (name == "clearOrQuit" and self._showing == "history"):
            self._close()
        elif name in ("send", "complete") and self._showing == "history":
            if menu.picked:
                self._prompt.rewrite(menu.picked.written)
            self._close()
        elif name in ("send", "complete") and self._answered and menu.picked:
            self._take(menu.picked, by_sending=name == "send")
        else:
            return False
        return True

    def _send(self, *, queued: bool = False) -> None:
        if text := self._prompt.full_text.lstrip("\n").rstrip():
            self._prompt.clear()
            self._close()
            self._history.add(text)
            self._submit(Remember(text))
            self._prompt.post_message(PromptBox.Sent(text, queued))

    async def _edit(self) -> None:
        from tianshu_tui.screens.editor import edit_draft

        if problem := await edit_draft(self._prompt):
            self._tell(Announced(problem, "warning"))
        self._close()

    def _follow_draft(self) -> None:
        text = self._prompt.text
        before, self._seen = self._seen, (text, *self._prompt.cursor_location)
        if before == self._seen:
            return
        if self._showing == "history":
            self._search()
        elif text == self._settled or self._prompt.screen.focused is not self._prompt:
            self._close()
        elif text == "?":
            self._show_keys()
        elif typed := self._being_typed():
            self._settled = ""
            if typed[0] != self._wanted:
                self._wanted, self._answered, self._take_on_arrival = typed[0], False, False
                self._submit(typed[0])
        else:
            self._close()

    def _being_typed(self) -> tuple[Complete, int] | None:
        """The command or mention that ends at the cursor, and the column at which it starts."""
        prompt = self._prompt
        row, column = prompt.cursor_location
        line = prompt.document.get_line(row)[:column]
        if (mention := _MENTION.search(line, max(column - 202, 0))) and not is_own_command(prompt.text):
            return Complete("file", mention[1] or mention[2] or ""), mention.start()
        if (command := _COMMAND.fullmatch(line)) and line == prompt.text:
            return Complete("command", command[1]), 0
        return None

    def _offer(self, request: Complete, completions: tuple[Completion, ...]) -> None:
        self._follow_draft()
        if request != self._wanted:
            return
        self._answered = True
        if completions and self._take_on_arrival:
            self._take(completions[0], by_sending=False)
        elif completions:
            self._showing = "completions"
            title = "Files" if request.kind == "file" else "Choices" if " " in request.query else "Commands"
            self._menu.offer(title, completions, _hints(complete="takes", interrupt="closes"))
        elif self._showing:
            self._showing = None
            self._menu.close()

    def _take(self, completion: Completion, *, by_sending: bool) -> None:
        """Sending a draft that is whole already sends it; else the key only completes it, unless to a whole command."""
        prompt, typed = self._prompt, self._being_typed()
        assert typed
        row, column = prompt.cursor_location
        so_far = prompt.document.get_line(row)[typed[1] : column]
        untouched = so_far.endswith(" ") and not self._menu.moved
        if by_sending and (untouched or so_far.strip() == completion.written.strip()):
            self._send()
            return
        prompt.replace(completion.written, (row, typed[1]), (row, column), maintain_selection_offset=False)
        if by_sending and completion.runs:
            self._send()
        else:
            self._take_on_arrival = False
            self._follow_draft()

    def _go_up_or_down(self, *, up: bool) -> None:
        prompt = self._prompt
        navigator, place = prompt.navigator, prompt.cursor_location
        at_edge = navigator.is_first_wrapped_line(place) if up else navigator.is_last_wrapped_line(place)
        at_edge = at_edge and place[0] == (0 if up else prompt.document.line_count - 1)
        if not (at_edge and self._recall(1 if up else -1)):
            (prompt.action_cursor_up if up else prompt.action_cursor_down)()

    def _recall(self, back: int) -> bool:
        if (text := self._history.step(back, self._prompt.text)) is not None:
            self._prompt.rewrite(text)
            self._close()
        return text is not None

    def _search(self) -> None:
        self._showing = "history"
        self._advise()
        found = self._history.search(self._prompt.text[:200], self._prompt.screen.size.width - 2)
        self._menu.offer("Earlier prompts", found, _hints(send="takes", interrupt="closes"))

    def _show_keys(self) -> None:
        self._showing, self._wanted = "keys", None
        rows = [Completion(label, note=meaning) for label, meaning in guide(keys.rebound)]
        self._menu.offer("Keys", rows, _hints(next="shows more", interrupt="closes"), picks=False)

    def _close(self) -> None:
        if self._showing:
            self._menu.close()
        self._showing, self._wanted, self._settled = None, None, self._prompt.text
        self._seen = (self._settled, *self._prompt.cursor_location)
        self._advise()

    def _advise(self) -> None:
        if self._showing == "history":
            self._prompt.advise("Type to search")
        elif self._busy:
            hints = _hints(send="steers the next step", complete="queues for afterwards", previous="takes back")
            self._prompt.advise(f" {glyphs().dot} ".join(map(" ".join, hints)))  # A placeholder has one style.
        else:
            self._prompt.advise("")

    def _pasted(self, text: str) -> None:
        if self._showing != "history":
            self._close()
        if _IMAGE_FILE.fullmatch(text):
            self._submit(PasteImage(text))

    def _place_image(self, pasted: str, label: str) -> None:
        """A dropped file's path becomes the label, unless it has been sent or changed since."""
        prompt = self._prompt
        if not pasted:
            prompt.write(f"{label} ")
            return
        row, path = prompt.cursor_location[0], pasted.strip()
        if (start := prompt.document.get_line(row).rfind(path)) >= 0:
            prompt.replace(label, (row, start), (row, start + len(path)))


def _hints(**meanings: str) -> Hints:
    return [(hint(name), meaning) for name, meaning in meanings.items()]
