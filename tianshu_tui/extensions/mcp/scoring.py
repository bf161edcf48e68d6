"""Scores MCP servers against a prompt. A miss costs one step; a needless server's schemas cost every later request."""

import re

from tianshu_tui.base.values import Value
from tianshu_tui.base.words import word_stems
from tianshu_tui.extensions.mcp.listing import McpListing

NAME_POINTS = 3  # For a word in a tool's name. A word in a description scores 1.
MAX_SELECTED = 3  # The most servers that one prompt selects by score.
WORDS_PER_POINT = 6  # A longer prompt matches more by chance.
MAX_PROMPT_CHARACTERS = 4000

# Words that any request to a coding agent may contain, or that describe what the built-in tools do.
_STOP_WORDS = """
about add after all also and any app are around available back based before bug build but call can change check class
code command content could create current data default delete description detail diff dir directory doc does don done
each edit error every example file find first fix folder for from function get give given has have help here how info
information input into its just key last let like line list long look make many may method more move multiple name need
new not now number one only open other out output over path please project put read readme remove rename replace result
return run search see server set should show simple some specific string such take tell test text than that the their
them then there these they thing this those tool try two type typo update use used user using value want was way were
what when where which while who why will with without word work would write you your
文件 代码 一个 修改 获取 使用 这个 返回 可以 一下 函数 测试 错误 修复 创建 删除 内容 信息 列表
"""


class ServerScore(Value):
    points: int
    words: tuple[str, ...]


def is_named(server: str, prompt: str) -> bool:
    """`github-mcp-server` is named by "GitHub", but `git` is not named by ".git/config" or "legit"."""
    parts = [part for part in re.split(r"[\s_-]+", server.lower()) if part]
    core = [part for part in parts if part not in ("mcp", "server")] or parts
    name = r"[\s_-]?".join(map(re.escape, core))
    return re.search(rf"(?<![a-z0-9./\\]){name}(?![a-z0-9/\\]|\.\w)", prompt.lower()) is not None


def words_in(text: str) -> set[str]:
    return word_stems(text) - _STOP_STEMS


def vocabulary(listing: McpListing) -> dict[str, int]:
    described = " ".join([listing.instructions, *(tool.description for tool in listing.tools)])
    named = " ".join(tool.given_name for tool in listing.tools)
    return dict.fromkeys(words_in(described), 1) | dict.fromkeys(words_in(named), NAME_POINTS)


def score(known: dict[str, int], words: set[str]) -> ServerScore:
    matched = sorted(words & known.keys())
    return ServerScore(sum(known[word] for word in matched), tuple(matched))


def needed_points(words: set[str]) -> int:
    return NAME_POINTS + len(words) // WORDS_PER_POINT


_STOP_STEMS = word_stems(_STOP_WORDS)
