"""The `lsp` tool, which asks a language server about a symbol, or renames one."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, ToolInput
from tianshu_tui.workspace.files.known_files import Files, Target

if TYPE_CHECKING:
    from tianshu_tui.knowledge.lsp.queries import LspQueries


class LspInput(ToolInput):
    """Ask the language server about a symbol used in path. symbols outlines path, or finds symbol anywhere."""

    action: Literal["definition", "references", "hover", "symbols", "rename"]
    path: str
    symbol: str = Field(default="", max_length=200)
    line: int | None = Field(default=None, ge=1)
    new_name: str = Field(default="", max_length=200)


def lsp(
    files: Files, query_server: Callable[[Target], AbstractAsyncContextManager["LspQueries"]], args: LspInput
) -> Action:
    if not args.symbol and args.action != "symbols":
        raise ToolError(f"{args.action} needs symbol: a name as it is written in the file.")
    if args.action == "rename" and len(args.new_name.split()) != 1:
        raise ToolError("rename needs new_name, as one word.")
    target = files.target(args.path)

    async def run(_: CallContext) -> Output:
        async with query_server(target) as queries:
            if args.action == "symbols":
                return await queries.symbols(args.symbol)
            ask = {"definition": queries.definition, "references": queries.references, "hover": queries.hover}
            return await ask[args.action](args.symbol, args.line)

    async def rename() -> Action:
        async with query_server(target) as queries:
            return await queries.rename(args.symbol, args.line, args.new_name.strip())

    title = " ".join(filter(None, [args.action, args.symbol, "in", target.label]))
    effects = Effects(reads=(target.path,), links=target.links)
    return Action.deferred(title, effects, rename) if args.action == "rename" else Action(title, effects, run)
