"""Leaves the lines that only report progress or a passed test out of a test's or a build's output."""

import re

# Summaries stay, since they say whether any test ran. The pattern stays a string until it is first used.
_ROUTINE = r"""(?x)
    (\S+\.py\ )?[.sxXFE]+\ *\[\ *\d+%\]$ | \.{20,}$  # pytest
    | \S+::.+\ PASSED\ *(\[\ *\d+%\])?$ | \[gw\d+\]\ \[\ *\d+%\]\ PASSED\ .* | PASSED\ \S+::
    | .+\ \.\.\.\ ok$  # unittest, cargo
    | \s*(✓|✔|√)\ | \ ?PASS\ +\S | \s*ok\ \d+\  # JavaScript, TAP
    | \s*(===\ (RUN|PAUSE|CONT)|---\ PASS:)\  # go
    | \ +(Compiling|Checking|Downloaded|Downloading|Fresh)\ \S+\ v\d  # cargo
    | (\S*/)?(cc|gcc|g\+\+|c\+\+|clang(\+\+)?)\ (.*\ )?-c\  # make
    | \ \ (CC|CXX|AR)\ {2,} | \[\ *\d+(%|/\d+)\]\ (Building|Built|Linking)\ | make\[\d+\]:\ Nothing\ to\ be\ done
    | \[INFO\]\ *(-*$|Running\ |Download(ing|ed)\ from|Tests\ run:\ \d+,\ Failures:\ 0,\ Errors:\ 0,.*\ in\ )  # Maven
    | Download(ing|ed)\ from\ | >\ Task\ \S+\ (UP-TO-DATE|NO-SOURCE|FROM-CACHE)$
    | \s+at\ (.*\(?node:(internal|async_hooks)|java\.base/|org\.(junit|apache\.maven)\.)  # A runner's own stack
"""
_RULE = re.compile(r"([=_⎯─━])\1{7,}")
_RULED_LINE_CHARACTERS = 70
_COMPARED_CHARACTERS = 400
_REPEATS_KEPT = 2


class Folder:
    """Takes text in pieces of any size."""

    def __init__(self) -> None:
        self._routine = re.compile(_ROUTINE)
        self._unfinished = self._previous = ""
        self._times = 0

    def feed(self, text: str) -> str:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        kept = []
        for line in lines:
            if self._routine.match(line[:_COMPARED_CHARACTERS]):
                continue
            if len(line) >= _RULED_LINE_CHARACTERS and _RULE.match(
                line
            ):  # Headings are padded to the terminal's width.
                line = _RULE.sub(r"\1\1\1", line)
            if line != self._previous:
                kept.append(self._end_repeats())
            self._previous, self._times = line, self._times + 1
            kept.append(f"{line}\n" if self._times <= _REPEATS_KEPT else "")
        return "".join(kept) + (self.flush() if len(self._unfinished) > _COMPARED_CHARACTERS else "")

    def flush(self) -> str:
        rest, self._unfinished = self._end_repeats() + self._unfinished, ""
        return rest

    def _end_repeats(self) -> str:
        times, self._times = self._times, 0
        return f"[That line came {times:,} times.]\n" if times > _REPEATS_KEPT and self._previous.strip() else ""
