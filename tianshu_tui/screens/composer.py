"""Handles the prompt's keys: sending, completion, history, the key guide, images and the external editor."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Literal

from textual.widget import Widget

from tianshu_tui.presentation.keys import guide
from tianshu_tui.presentation.prompt_syntax import is_user_command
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
from tianshu_tui.widgets.history import PromptHistory
from tianshu_tui.widgets.keys import Hints, hint, keys_of
from tianshu_tui.widgets.menu import Menu
from tianshu_tui.widgets.prompt import PromptBox

_COMMAND = re.compile(r"/([\w:-]*(?: .{0,200})?)")
_MENTION = re.compile(r'(?<![\w@/\\+%-])@(?:"([^"]{0,200})|([^\s"@]{0,200}))$', re.ASCII)
_IMAGE_FILE = re.compile(r".{1,1000}\.(png|jpe?g|gif|webp)['\"]?\s*", re.IGNORECASE)
_MENU_KEYS = ("send", "complete", "previous", "next", "searchHistory", "guide", "interrupt", "clearOrQuit")
_KEYS = (*_MENU_KEYS, "editor", "pasteImage")


class Composer:
    def __init__(self, prompt: PromptBox, submit: Callable[[Op], None], emit: Emit, below_menu: Widget) -> None:
        self._prompt, self._submit, self._emit, self._below_menu = prompt, submit, emit, below_menu
        self._menu_mode: Literal["completions", "history", "keys"] | None = None
        self._request: Complete | None = None
        self._has_results = False  # The completions for `_request` have arrived.
        self._accept_first = False
        self._last_state = ("", 0, 0)
        self._dismissed_text = ""  # No menu opens for this draft, which the user dismissed or did not type.
        self._busy = False
        self._history = PromptHistory()
        prompt.intercept = self._handle_key
        prompt.after_change, prompt.after_paste = self._update_menu, self._handle_paste
        prompt.set_aside = self._history.add
        keys.rebound.clear()
        submit(OpenPrompt())

    @cached_property
    def _menu(self) -> Menu:
        self._prompt.screen.mount(menu := Menu(), before=self._below_menu)
        return menu

    def show(self, event: Event) -> None:
        match event:
            case Completed(request, completions) if request == self._request:
                self._show_completions(request, completions)
            case PromptOpened(history, rebound):
                self._history.add_older(history)
                if self._menu_mode == "history":
                    self._search_history()
                keys.rebind(self._prompt.app, rebound)
            case PromptReturned(text):
                self._prompt.prepend_draft(text)
                self._close_menu()
            case ImagePasted(pasted, label):
                self._insert_image(pasted, label)
            case NothingWaited() if not self._prompt.text:
                self._recall(1)
            case BecameBusy() | BecameIdle():
                self._busy = isinstance(event, BecameBusy)
                self._update_placeholder()
            case ApprovalRequested() | QuestionAsked():
                self._close_menu()

    def _handle_key(self, key: str) -> bool:
        """Returns whether the key was handled."""
        if (name := next((name for name in _KEYS if key in keys_of(name)), None)) is None:
            return False
        self._update_menu()
        return (self._menu_mode is not None and self._handle_menu_key(name)) or self._handle_draft_key(name)

    def _handle_draft_key(self, name: str) -> bool:
        prompt = self._prompt
        match name:
            case "send":
                self._send()
            case "complete" if self._request and not self._has_results:
                self._accept_first = True
            case "complete" if self._busy:
                self._send(queued=True)
            case "previous" if self._busy and not prompt.text:
                self._submit(TakeBack())
            case "previous" | "next":
                self._go_up_or_down(up=name == "previous")
            case "searchHistory":
                self._close_menu()
                self._search_history()
            case "guide":
                self._show_keys()
            case "pasteImage":
                self._submit(PasteImage())
            case "editor":
                prompt.run_worker(self._edit())
            case _:
                return False
        return True

    def _handle_menu_key(self, name: str) -> bool:
        menu = self._menu
        if name in ("previous", "next") or (name == "searchHistory" and self._menu_mode == "history"):
            menu.move(-1 if name == "previous" else 1)
        elif self._menu_mode == "keys" and name in _MENU_KEYS:
            if self._prompt.text == "?":
                self._prompt.clear()
            self._close_menu()
        elif name == "interrupt" or (name == "clearOrQuit" and self._menu_mode == "history"):
            self._close_menu()
        elif name in ("send", "complete") and self._menu_mode == "history":
            if menu.selected:
                self._prompt.rewrite(menu.selected.written)
            self._close_menu()
        elif name in ("send", "complete") and self._has_results and menu.selected:
            self._accept(menu.selected, by_sending=name == "send")
        else:
            return False
        return True

    def _send(self, *, queued: bool = False) -> None:
        if text := self._prompt.full_text.lstrip("\n").rstrip():
            self._prompt.clear()
            self._close_menu()
            self._history.add(text)
            self._submit(Remember(text))
            self._prompt.post_message(PromptBox.Sent(text, queued))

    async def _edit(self) -> None:
        from tianshu_tui.screens.editor import EditorFailed, edit_text

        try:
            self._prompt.rewrite(await edit_text(self._prompt.app, self._prompt.full_text, "draft"))
        except EditorFailed as problem:
            self._emit(Announced(str(problem), "warning"))
        self._close_menu()

    def _update_menu(self) -> None:
        text = self._prompt.text
        before, self._last_state = self._last_state, (text, *self._prompt.cursor_location)
        if before == self._last_state:
            return
        if self._menu_mode == "history":
            self._search_history()
        elif text == self._dismissed_text or self._prompt.screen.focused is not self._prompt:
            self._close_menu()
        elif text == "?":
            self._show_keys()
        elif typed := self._completion_target():
            self._dismissed_text = ""
            if typed[0] != self._request:
                self._request, self._has_results, self._accept_first = typed[0], False, False
                self._submit(typed[0])
        else:
            self._close_menu()

    def _completion_target(self) -> tuple[Complete, int] | None:
        """Returns a request for the command or mention that ends at the cursor, and the column where it starts."""
        prompt = self._prompt
        row, column = prompt.cursor_location
        line = prompt.document.get_line(row)[:column]
        if (mention := _MENTION.search(line, max(column - 202, 0))) and not is_user_command(prompt.text):
            return Complete("file", mention[1] or mention[2] or ""), mention.start()
        if (command := _COMMAND.fullmatch(line)) and line == prompt.text:
            return Complete("command", command[1]), 0
        return None

    def _show_completions(self, request: Complete, completions: tuple[Completion, ...]) -> None:
        self._update_menu()
        if request != self._request:
            return
        self._has_results = True
        if completions and self._accept_first:
            self._accept(completions[0], by_sending=False)
        elif completions:
            self._menu_mode = "completions"
            title = "Files" if request.kind == "file" else "Choices" if " " in request.query else "Commands"
            self._menu.show_items(title, completions, _hints(complete="takes", interrupt="closes"))
        elif self._menu_mode:
            self._menu_mode = None
            self._menu.close()

    def _accept(self, completion: Completion, *, by_sending: bool) -> None:
        """Inserts the completion. The send key also sends, if the draft was complete or is now a runnable command."""
        prompt, typed = self._prompt, self._completion_target()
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
            self._accept_first = False
            self._update_menu()

    def _go_up_or_down(self, *, up: bool) -> None:
        prompt = self._prompt
        navigator, location = prompt.navigator, prompt.cursor_location
        at_edge = navigator.is_first_wrapped_line(location) if up else navigator.is_last_wrapped_line(location)
        at_edge = at_edge and location[0] == (0 if up else prompt.document.line_count - 1)
        if not (at_edge and self._recall(1 if up else -1)):
            (prompt.action_cursor_up if up else prompt.action_cursor_down)()

    def _recall(self, back: int) -> bool:
        if (text := self._history.step(back, self._prompt.text)) is not None:
            self._prompt.rewrite(text)
            self._close_menu()
        return text is not None

    def _search_history(self) -> None:
        self._menu_mode = "history"
        self._update_placeholder()
        found = self._history.search(self._prompt.text[:200], self._prompt.screen.size.width - 2)
        self._menu.show_items("Earlier prompts", found, _hints(send="takes", interrupt="closes"))

    def _show_keys(self) -> None:
        self._menu_mode, self._request = "keys", None
        rows = [Completion(label, note=meaning) for label, meaning in guide(keys.rebound)]
        self._menu.show_items("Keys", rows, _hints(next="shows more", interrupt="closes"), selectable=False)

    def _close_menu(self) -> None:
        if self._menu_mode:
            self._menu.close()
        self._menu_mode, self._request, self._dismissed_text = None, None, self._prompt.text
        self._last_state = (self._dismissed_text, *self._prompt.cursor_location)
        self._update_placeholder()

    def _update_placeholder(self) -> None:
        if self._menu_mode == "history":
            self._prompt.set_hint("Type to search")
        elif self._busy:
            hints = _hints(send="steers the next step", complete="queues", previous="edits a waiting message")
            self._prompt.set_hint(f" {glyphs().dot} ".join(map(" ".join, hints)))  # A placeholder cannot be styled.
        else:
            self._prompt.set_hint("")

    def _handle_paste(self, text: str) -> None:
        if self._menu_mode != "history":
            self._close_menu()
        if _IMAGE_FILE.fullmatch(text):
            self._submit(PasteImage(text))

    def _insert_image(self, pasted: str, label: str) -> None:
        """Inserts an image's label, in place of a dropped file's path if that is still in the draft."""
        prompt = self._prompt
        if not pasted:
            prompt.write(f"{label} ")
            return
        row, path = prompt.cursor_location[0], pasted.strip()
        if (start := prompt.document.get_line(row).rfind(path)) >= 0:
            prompt.replace(label, (row, start), (row, start + len(path)))


def _hints(**meanings: str) -> Hints:
    return [(hint(name), meaning) for name, meaning in meanings.items()]
