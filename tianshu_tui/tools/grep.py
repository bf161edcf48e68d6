"""The `grep` tool, which searches the contents of files."""

from itertools import islice

from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, ToolInput
from tianshu_tui.workspace.files.known_files import Files, Target
from tianshu_tui.workspace.files.reading import open_regular_file
from tianshu_tui.workspace.files.text import decode
from tianshu_tui.workspace.search.globs import Glob
from tianshu_tui.workspace.search.ignoring import SearchScope
from tianshu_tui.workspace.search.search import Searcher, label_prefix, run_search, summarize_folders
from tianshu_tui.workspace.search.searcher import Match

SHOWN_LINES = 100
LINES_PER_FILE = 5  # Each file gets at least this many, and more when few files match.
LINE_CHARACTERS = 240
COUNTED_FILES = 2000  # Asking the policy about many more takes longer than the search.


class GrepInput(ToolInput):
    """Find lines by regex; (?i) ignores case. Skips ignored and secret files."""

    pattern: str
    path: str = "."
    glob: str = ""


def grep(files: Files, args: GrepInput) -> Action:
    if "\n" in args.pattern:
        raise ToolError("grep matches one line at a time. Search for one of the lines.")
    target = files.target(args.path)

    def search(searcher: Searcher, context: CallContext) -> Output:
        if not target.path.is_dir():
            return _search_file(searcher, target, args.pattern)
        wanted = Glob(args.glob)
        counts = searcher.count(SearchScope.of(target.path, files.paths.project), wanted.name_filter, args.pattern)
        if args.glob:
            counts = {path: counts[path] for path in wanted.select(list(counts))}
        # Even saying that a secret or denied file matches would give its content away, one guess at a time.
        allowed = (path for path in sorted(counts) if context.may_read(target.path / path))
        shown = {path: counts[path] for path in islice(allowed, COUNTED_FILES + 1)}
        return _format_matches(searcher, target, args.pattern, shown)

    async def run(context: CallContext) -> Output:
        return await run_search(target, lambda searcher: search(searcher, context))

    where = " ".join(part for part in (target.label, args.glob) if part not in ("", "."))
    title = f"{args.pattern} in {where}" if where else args.pattern
    return Action(title, Effects(reads=(target.path,), links=target.links), run)


def _search_file(searcher: Searcher, target: Target, pattern: str) -> Output:
    """Searches one file, which the policy has already allowed."""
    with open_regular_file(target) as file:
        if decode(file.read(2**16), whole=False) is None:
            raise ToolError(f"{target.label} is a binary file. Search it with a command.")
    name = target.path.name
    matches = searcher.matches(target.path.parent, [name], pattern, SHOWN_LINES + 1).get(name, [])
    lines = _numbered_lines(matches[:SHOWN_LINES], pattern)
    if len(matches) > SHOWN_LINES:
        return Output("\n".join([*lines, "[More lines match. Narrow the pattern.]"]), f"over {SHOWN_LINES} matches")
    return Output("\n".join(lines) or "No matches.", pluralize(len(lines), "match", "matches"))


def _format_matches(searcher: Searcher, folder: Target, pattern: str, counts: dict[str, int]) -> Output:
    per_file = _lines_per_file(counts)
    paths, chosen, room = sorted(counts), [], SHOWN_LINES
    for path in paths:
        if room <= 0:
            break
        chosen.append(path)
        room -= min(counts[path], per_file)
    left_out = paths[len(chosen) :]
    found = searcher.matches(folder.path, chosen, pattern, per_file) if chosen else {}
    prefix, lines = label_prefix(folder), []
    for path in chosen:
        heading = f" (first {per_file} of {counts[path]:,})" if counts[path] > per_file else ""
        lines += [prefix + path + heading, *_numbered_lines(found.get(path, []), pattern)]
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


def _lines_per_file(counts: dict[str, int]) -> int:
    """Returns the most lines that each file can get, so that one noisy file does not crowd out the others."""
    if len(counts) >= SHOWN_LINES:
        return LINES_PER_FILE
    shares = range(SHOWN_LINES, LINES_PER_FILE, -1)
    fitting = (share for share in shares if sum(min(count, share) for count in counts.values()) <= SHOWN_LINES)
    return next(fitting, LINES_PER_FILE)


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
