"""The table of the app's keys, from which the bindings, the hints on screen and the key guide are all made."""

from typing import NamedTuple


class Key(NamedTuple):
    name: str  # The action's name in the config's `keys`.
    keys: tuple[str, ...]  # As Textual spells them. Hints show the first.
    meaning: str
    place: str = ""  # The overlay or screen in which it works, if not the main one. Keys clash only in one place.


KEYS = {
    key.name: key
    for key in (
        # The prompt
        Key("send", ("enter",), "Send the draft, or steer a running turn"),
        Key("newLine", ("ctrl+j", "shift+enter", "alt+enter"), "Add a line"),
        Key("complete", ("tab",), "Complete a word, or queue the draft during a turn"),
        Key("previous", ("up", "ctrl+p"), "Take back a waiting message, or recall a prompt"),
        Key("next", ("down", "ctrl+n"), "Recall a later prompt"),
        Key("searchHistory", ("ctrl+r",), "Search earlier prompts"),
        Key("editor", ("ctrl+g",), "Write the draft in $VISUAL or $EDITOR"),
        Key("pasteImage", ("ctrl+v", "alt+v"), "Attach the image on the clipboard"),
        Key("guide", ("f1",), "Show the keys, as ? does in an empty draft"),
        # The turn
        Key("interrupt", ("escape",), "Close an overlay, or stop the command or turn"),
        Key("clearOrQuit", ("ctrl+c",), "Clear the draft, stop the turn, or quit"),
        Key("cycleMode", ("shift+tab",), "Switch to the next permission mode"),
        # The transcript
        Key("pageUp", ("pageup",), "Scroll up"),
        Key("pageDown", ("pagedown",), "Scroll down"),
        Key("follow", ("ctrl+end",), "Scroll to the end"),
        # Going back
        Key("rewindWay", ("tab",), "Choose what goes back: files, conversation, both, or a fork", "rewind"),
        Key("pickFile", ("space",), "Keep the file, or take it back", "rewind"),
        Key("pickAllFiles", ("ctrl+a",), "Keep all listed files, or take them back", "rewind"),
        # /diff
        Key("keepHunk", ("k",), "Keep the hunk", "diff"),
        Key("revertHunk", ("r",), "Mark the hunk to be reverted", "diff"),
        Key("commentHunk", ("c",), "Comment on the hunk", "diff"),
        Key("nextFile", ("tab",), "Go to the next file", "diff"),
        Key("previousFile", ("shift+tab",), "Go to the previous file", "diff"),
        Key("foldFile", ("space",), "Fold or unfold the file", "diff"),
        Key("expand", ("ctrl+o",), "Unfold or fold all calls, thinking and summaries"),
        Key("search", ("ctrl+f",), "Search the transcript"),
        Key("browse", ("ctrl+s",), "Select a block, to unfold or copy it"),
        Key("copyAnswer", ("ctrl+y",), "Copy the last answer"),
        Key("suspend", ("ctrl+z",), "Go to the shell until you run fg"),
        Key("undo", ("ctrl+underscore", "ctrl+minus"), "Undo a change to the draft"),
        Key("blockAbove", ("up", "k"), "Select the block or the match above", "transcript"),
        Key("blockBelow", ("down", "j"), "Select the block or the match below", "transcript"),
        Key("expandBlock", ("enter", "space"), "Unfold or fold the block", "transcript"),
        Key("copyBlock", ("c",), "Copy the block as it was written", "transcript"),
        Key("copyCode", ("x",), "Copy the answer's code. Repeat for earlier code", "transcript"),
        # The terminal and the cockpit
        Key("terminal", ("ctrl+t",), "Give the keyboard to the running command, or take it back"),
        Key("cockpit", ("f2",), "Open or close the cockpit"),
        Key("nextPanel", ("right", "tab"), "Show the next panel", "cockpit"),
        Key("previousPanel", ("left",), "Show the previous panel", "cockpit"),
    )
}

# These belong to the text box, and cannot be rebound.
EDITING_KEYS = {
    ("left", "right"): "Move by a character",
    ("ctrl+left", "ctrl+right"): "Move by a word",
    ("home", "ctrl+a"): "Go to the line's start",
    ("end", "ctrl+e"): "Go to the line's end",
    ("backspace", "ctrl+w"): "Delete the character, or the word, before the cursor",
    ("delete", "ctrl+d"): "Delete the character under the cursor",
    ("ctrl+u", "ctrl+k"): "Delete to the line's start or end",
}
SHORT_NAMES = {
    "escape": "esc", "pageup": "pgup", "pagedown": "pgdn", "slash": "/", "question_mark": "?", "backslash": "\\",
    "underscore": "_", "minus": "-", "left_square_bracket": "[", "right_square_bracket": "]",
}  # fmt: skip

Keymap = dict[str, tuple[str, ...]]  # The keys that the user has rebound, by name.


def key_label(key: str) -> str:
    """Turns Textual's name for a key into the label that the user sees."""
    return "+".join(SHORT_NAMES.get(part, part) for part in key.split("+"))


def guide(rebound: Keymap) -> list[tuple[str, str]]:
    """Returns the rows of the key guide: up to two current keys for each action, and its description."""
    rows = [
        (rebound.get(key.name, key.keys), f"{key.place.capitalize()}: {key.meaning}" if key.place else key.meaning)
        for key in sorted(KEYS.values(), key=lambda key: key.place)
    ]
    return [(" ".join(map(key_label, keys[:2])), meaning) for keys, meaning in (*rows, *EDITING_KEYS.items())]
