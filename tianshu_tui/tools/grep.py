"""The `grep` tool, which searches the contents of files."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

from pydantic import Field

from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, ToolInput
from tianshu_tui.workspace.files.known_files import Files, Target
from tianshu_tui.workspace.files.reading import WHOLE_FILE_BYTES, open_regular_file
from tianshu_tui.workspace.files.source import Definition, definitions, enclosing
from tianshu_tui.workspace.files.text import decode
from tianshu_tui.workspace.search.globs import Glob
from tianshu_tui.workspace.search.ignoring import SearchScope
from tianshu_tui.workspace.search.search import Searcher, label_prefix, run_search, summarize_folders
from tianshu_tui.workspace.search.searcher import Match
from tianshu_tui.workspace.search.tracked import regular_files, tracked_but_ignored, with_tracked_folders

SHOWN_LINES = 100
LINES_PER_FILE = 5  # Each file gets at least this many, and more when few files match.
LINE_CHARACTERS = 240
LINES_WITH_CONTEXT = 400
LISTED_FILES = 200
PARSED_FILES = 20  # With more, the model is still looking for the file, and definitions would only add length.
_PATHS_PER_CALL = 200
COUNTED_FILES = 2000  # Asking the policy about many more takes longer than the search.


class GrepInput(ToolInput):
    """Find lines by regex; (?i) ignores case. Skips ignored and secret files."""

    pattern: str
    path: str = "."
    glob: str = ""
    context: int = Field(default=0, ge=0, description="Lines around each")
    files_only: bool = False


def grep(files: Files, args: GrepInput) -> Action:
    if "\n" in args.pattern:
        raise ToolError("grep matches one line at a time. Search for one of the lines.")
    target = files.target(args.path)

    def search(searcher: Searcher, context: CallContext, tracked: list[str]) -> Output:
        if not target.path.is_dir():
            return _search_file(searcher, target, args)
        wanted = Glob(args.glob)
        scope = with_tracked_folders(SearchScope.of(target.path, files.paths.project), tracked)
        counts = searcher.count(scope, wanted.name_filter, args.pattern)
        if tracked:
            missed = sorted(set(tracked).difference(searcher.files(scope, None)))
            counts |= _count_in(searcher, target.path, wanted.select(missed) if args.glob else missed, args.pattern)
        if args.glob:
            counts = {path: counts[path] for path in wanted.select(list(counts))}
        # Even saying that a secret or denied file matches would give its content away, one guess at a time.
        allowed = (path for path in sorted(counts) if context.may_read(target.path / path))
        shown = {path: counts[path] for path in islice(allowed, COUNTED_FILES + 1)}
        return (
            _list_files(target, shown) if args.files_only and shown else _format_matches(searcher, target, args, shown)
        )

    async def run(context: CallContext) -> Output:
        tracked = await tracked_but_ignored(target.path)
        return await run_search(target, lambda searcher: search(searcher, context, tracked))

    where = " ".join(part for part in (target.label, args.glob) if part not in ("", "."))
    title = f"{args.pattern} in {where}" if where else args.pattern
    return Action(title, Effects(reads=(target.path,), links=target.links), run)


def _count_in(searcher: Searcher, folder: Path, paths: list[str], pattern: str) -> dict[str, int]:
    texts, counts = list[str](), dict[str, int]()
    for path in regular_files(folder, paths):
        with suppress(OSError), (folder / path).open("rb") as file:
            texts += [path] if decode(file.read(2**16), whole=False) else []
    for at in range(0, len(texts), _PATHS_PER_CALL):
        found = searcher.matches(folder, texts[at : at + _PATHS_PER_CALL], pattern, 2**31 - 1)
        counts |= {path: len(matches) for path, matches in found.items() if matches}
    return counts


def _list_files(folder: Target, counts: dict[str, int]) -> Output:
    prefix, paths = label_prefix(folder), sorted(counts)
    lines = [f"{prefix}{path}:{counts[path]}" for path in paths[:LISTED_FILES]]
    if left_out := paths[LISTED_FILES:]:
        lines.append(f"[More in {summarize_folders(left_out, prefix)}. Narrow the pattern, path or glob.]")
    return Output("\n".join(lines), pluralize(len(paths), "file"))


def _match_limit(context: int) -> int:
    return max(1, min(SHOWN_LINES, LINES_WITH_CONTEXT // (2 * context + 1)))


def _search_file(searcher: Searcher, target: Target, args: GrepInput) -> Output:
    """Searches one file, which the policy has already allowed."""
    with open_regular_file(target) as file:
        if decode(file.read(2**16), whole=False) is None:
            raise ToolError(f"{target.label} is a binary file. Search it with a command.")
    name, limit = target.path.name, _match_limit(args.context)
    matches = searcher.matches(target.path.parent, [name], args.pattern, limit + 1).get(name, [])
    lines = _file_lines(target.path, matches[:limit], args, parses=True)
    if len(matches) > limit:
        return Output("\n".join([*lines, "[More lines match. Narrow the pattern.]"]), f"over {limit} matches")
    return Output("\n".join(lines) or "No matches.", pluralize(len(matches), "match", "matches"))


def _format_matches(searcher: Searcher, folder: Target, args: GrepInput, counts: dict[str, int]) -> Output:
    paths, chosen, room = sorted(counts), [], _match_limit(args.context)
    per_file = _lines_per_file(counts, room)
    for path in paths:
        if room <= 0:
            break
        chosen.append(path)
        room -= min(counts[path], per_file)
    left_out = paths[len(chosen) :]
    found = searcher.matches(folder.path, chosen, args.pattern, per_file) if chosen else {}
    prefix, lines = label_prefix(folder), []
    for path in chosen:
        heading = f" (first {per_file} of {counts[path]:,})" if counts[path] > per_file else ""
        shown = _file_lines(folder.path / path, found.get(path, []), args, parses=len(chosen) <= PARSED_FILES)
        lines += [prefix + path + heading, *shown]
    if len(counts) > COUNTED_FILES:
        lines.append(f"[Over {COUNTED_FILES:,} files match. Narrow the pattern, path or glob.]")
        return Output("\n".join(lines), f"matches in over {COUNTED_FILES:,} files")
    if left_out:
        where = summarize_folders(left_out, prefix)
        lines.append(f"[Also in {pluralize(len(left_out), 'more file')}: {where}. Narrow the pattern, path or glob.]")
    if not lines:
        return Output("No matches. Ignored folders are searched only when path points into one.", "no matches")
    summary = f"{pluralize(sum(counts.values()), 'match', 'matches')} in {pluralize(len(counts), 'file')}"
    return Output("\n".join(lines), summary)


def _lines_per_file(counts: dict[str, int], room: int) -> int:
    """Returns the most lines that each file can get, so that one noisy file does not crowd out the others."""
    if len(counts) >= room:
        return min(LINES_PER_FILE, room)
    shares = range(room, LINES_PER_FILE, -1)
    fitting = (share for share in shares if sum(min(count, share) for count in counts.values()) <= room)
    return next(fitting, min(LINES_PER_FILE, room))


def _file_lines(path: Path, matches: list[Match], args: GrepInput, *, parses: bool) -> list[str]:
    """Adds the lines around the matches, marked with a dash as grep does, and a heading for each definition."""
    rows = dict(zip((match.number for match in matches), _numbered_lines(matches, args.pattern), strict=True))
    text = None
    with suppress(OSError):
        if matches and (parses or args.context) and path.stat().st_size <= WHOLE_FILE_BYTES:
            text = decode(path.read_bytes())
    if not text:
        return [*rows.values(), *(["[No context in this file. Read it by offset.]"] if args.context and rows else [])]
    lines = text.content.removesuffix("\n").split("\n")
    found = definitions(path, text.content, min(rows), max(rows)) if parses else []
    context, numbers, result, done = min(args.context, LINES_WITH_CONTEXT // 2), list(rows), [], 0
    named: Definition | None = None
    for number, following in zip(numbers, [*numbers[1:], len(lines) + 1], strict=True):
        first, around = max(done + 1, number - context), enclosing(found, number)
        if around and around.first_line == around.last_line:
            around = enclosing([each for each in found if each.first_line < each.last_line], number)
        if around and number == around.first_line and not context:
            rows[number] += f" [to {around.last_line}]"  # The line names the definition itself.
        elif around != named:
            result.append(f"[{around.name} {around.first_line}-{around.last_line}]" if around else "[top level]")
        named, done = around, max(number, min(number + context, following - 1))
        result += [rows.get(at) or f"{at}-{_clipped(lines, at)}" for at in range(first, done + 1)]
    return result


def _clipped(lines: list[str], number: int) -> str:
    line = "".join(lines[number - 1 : number])
    return line if len(line) <= LINE_CHARACTERS else f"{line[:LINE_CHARACTERS]}…"


def _numbered_lines(matches: list[Match], pattern: str) -> list[str]:
    sample = decode(b"".join(match.line + b"\n" for match in matches)[: 2**16], whole=False)
    encoding = sample.encoding if sample else "utf-8"
    return [f"{each.number}:{_clip_around_match(each.line.decode(encoding, 'replace'), pattern)}" for each in matches]


def _clip_around_match(line: str, pattern: str) -> str:
    if len(line) <= LINE_CHARACTERS:
        return line
    from tianshu_tui.workspace.search.scanner import match_start  # The regex package is slow to import.

    start = max(0, match_start(pattern, line) - LINE_CHARACTERS // 3)
    end = start + LINE_CHARACTERS
    return f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}"
