"""Finds the definitions and the syntax errors in source files. A grammar is imported when it is first needed."""

import json
import re
import symtable
import sys
import tomllib
import warnings
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from tianshu_tui.base.values import Value

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Tree

MAX_PARSED_CHARACTERS = 2**20
# The module, after `tree_sitter_`, and the function in it if that is not `language`.
_SUFFIXES = {
    "python": ".py .pyi", "javascript": ".js .jsx .mjs .cjs", "typescript:language_typescript": ".ts .mts .cts",
    "typescript:language_tsx": ".tsx", "go": ".go", "rust": ".rs", "java": ".java", "c": ".c",
    "cpp": ".h .cc .cpp .cxx .hh .hpp", "c_sharp": ".cs", "ruby": ".rb", "php:language_php": ".php",
}  # fmt: skip
_GRAMMARS = {suffix: grammar for grammar, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
# These grammars reject much valid code, such as macros, so only an error in a file that had none is trusted.
_INEXACT = ("c", "cpp")
_FUNCTION = re.compile(r"(\w*function|method|constructor)_(definition|declaration|item)|(singleton_)?method")
_TYPE = re.compile(
    r"(abstract_)?(class|interface|enum|struct|union|record|trait|impl|mod|namespace|macro|type|type_alias)"
    r"_(definition|declaration|item|specifier|spec)|class|module|internal_module"
)
_VALUE = re.compile(
    r"assignment(_expression)?|variable_declarator|(const|static)_item|(const|var)_spec|\w*field_definition"
    r"|property_declaration"
)
_WRAPPER = re.compile(r"decorated_definition|export_statement|template_declaration|(lexical|field)_declaration")
_PREAMBLE = re.compile(r"\w*comment|attribute_item|decorator")
_PARSED_NAME = "<edited file>"
warnings.filterwarnings("ignore", module=_PARSED_NAME)  # Python would print the file's own warnings over the screen.


class Definition(Value):
    path: tuple[str, ...]  # The names of the definitions around it, and then its own.
    first_line: int  # Of its comments and decorators, if it has any.
    name_line: int
    last_line: int

    @property
    def name(self) -> str:
        return ".".join(self.path)


def definitions(path: Path, text: str, first: int = 1, last: int = sys.maxsize) -> list[Definition]:
    """Lists those that touch these lines, in the order of the file, outer ones first. An unknown language has none."""
    if not (tree := _parse(path.suffix, text)):
        return []
    return list(takewhile(lambda each: each.first_line <= last, _walk(tree.root_node, first)))


def enclosing(found: Sequence[Definition], line: int) -> Definition | None:
    return next((each for each in reversed(found) if each.first_line <= line <= each.last_line), None)


def new_syntax_error(path: Path, before: str | None, after: str) -> tuple[int, str] | None:
    """Returns the line and a description of an error that the change has brought in."""
    if len(after) > MAX_PARSED_CHARACTERS:
        return None
    # A new JSON file may be meant for a reader that allows comments.
    has_parser = path.suffix in (".py", ".pyi", ".toml") or (path.suffix == ".json" and before)
    if has_parser:
        error = _exact_error(path.suffix, after)
        if not (error and before and _exact_error(path.suffix, before)):
            return error
    old, new = _errors(path.suffix, before or ""), _errors(path.suffix, after)
    if len(new) <= len(old) or (_GRAMMARS[path.suffix] in _INEXACT and (old or not before)):
        return None
    earlier = {node.text for node in old}
    node = next((node for node in new if node.text not in earlier), new[0])
    first, last = node.start_point[0] + 1, _last_line(node)
    extent = f" from here to line {last}" if last > first else ""
    problem = f"missing {node.type}" if node.is_missing else f"cannot be parsed{extent}"
    return first, f"{problem} (unless it is syntax too new for this check)"


def _exact_error(suffix: str, text: str) -> tuple[int, str] | None:
    """Python's own parsers know more than a grammar does, such as how lines must be indented."""
    try:
        if suffix == ".json":
            json.loads(text)
        elif suffix == ".toml":
            tomllib.loads(text)
        else:
            symtable.symtable(text, _PARSED_NAME, "exec")  # Unlike `ast.parse`, it makes no object for each node.
    except SyntaxError as error:
        return error.lineno or 1, f"{error.msg} (for Python 3.{sys.version_info.minor})"
    except (json.JSONDecodeError, tomllib.TOMLDecodeError) as error:
        line = re.search(r"line (\d+)", str(error))
        return int(line[1]) if line else text.count("\n") + 1, str(error)
    except (ValueError, RecursionError, MemoryError):
        pass
    return None


def _errors(suffix: str, text: str) -> "list[Node]":
    found, pending = [], [tree.root_node] if (tree := _parse(suffix, text)) else []
    while pending:
        if (node := pending.pop()).is_error or node.is_missing:
            found.append(node)
        elif node.has_error:
            pending += reversed(node.children)
    return found


@lru_cache(maxsize=2)
def _parse(suffix: str, text: str) -> "Tree | None":
    if suffix not in _GRAMMARS or len(text) > MAX_PARSED_CHARACTERS:
        return None
    from tree_sitter import Parser

    return Parser(_language(_GRAMMARS[suffix])).parse(text.encode(errors="replace"))


@cache
def _language(grammar: str) -> "Language":
    from tree_sitter import Language

    module, _, function = grammar.partition(":")
    return Language(getattr(import_module(f"tree_sitter_{module}"), function or "language")())


def _walk(root: "Node", first_line: int) -> Iterator[Definition]:
    pending: list[tuple[Node, tuple[str, ...], bool, int]] = [(root, (), False, 0)]
    while pending:
        node, path, is_local, depth = pending.pop()
        if _last_line(node) < first_line:
            continue
        kind = _kind(node.type)
        if (kind in ("function", "type") or (kind and not is_local)) and (names := _names(node)):
            path, depth = (*path, *names), 0
            named = node.child_by_field_name("name") or node
            yield Definition(path, _first_line(node), named.start_point[0] + 1, _last_line(node))
        is_local = kind != "type" and (is_local or bool(kind) or node.type in ("arrow_function", "function_expression"))
        # Deep inside one line there are only expressions, and they are most of a tree.
        if node.end_point[0] > node.start_point[0] or (not is_local and depth < 5):
            pending += ((child, path, is_local, depth + 1) for child in reversed(node.named_children))


@cache
def _kind(node_type: str) -> str:
    kinds = {"function": _FUNCTION, "type": _TYPE, "value": _VALUE}
    return next((kind for kind, pattern in kinds.items() if pattern.fullmatch(node_type)), "")


def _names(node: "Node") -> tuple[str, ...]:
    field = node.child_by_field_name
    if node.type.endswith("_specifier") and not field("body"):  # In C, it only refers to a struct.
        return ()
    fields = ("name", "declarator", "left", "property", "type")
    if not (named := next(filter(None, map(field, fields)), None)):
        return ()
    while named.type.endswith("declarator") and named.named_children:
        named = named.child_by_field_name("declarator") or named.named_children[0]
    receiver = field("receiver")  # Go names a method's type there.
    owner = split_name(_text(receiver))[-1:] if receiver else ()
    return (*owner, *split_name(_text(named)))


def split_name(text: str) -> tuple[str, ...]:
    """Splits a name such as `Stack<T>::push` or `Stack.push` into its parts."""
    return tuple(re.findall(r"[\w$~?!]+", re.sub(r"<.*>|\[.*\]", "", text)))


def _text(node: "Node") -> str:
    return (node.text or b"")[:200].decode(errors="replace")


def _first_line(node: "Node") -> int:
    while node.parent and _WRAPPER.fullmatch(node.parent.type):
        node = node.parent
    while (above := _above(node)) and _PREAMBLE.fullmatch(above.type):
        if _last_line(above) < node.start_point[0] or above.start_point[1] != node.start_point[1]:
            break
        node = above
    return node.start_point[0] + 1


def _above(node: "Node") -> "Node | None":
    """Python's grammar puts a comment on the first member of a class outside the class's body."""
    return node.prev_named_sibling or (node.parent.prev_named_sibling if node.parent else None)


def _last_line(node: "Node") -> int:
    row, column = node.end_point
    return row + bool(column)
