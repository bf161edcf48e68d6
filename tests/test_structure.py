"""Rules about the shape of the source that import-linter does not check."""

import ast
import functools
import graphlib
from collections import defaultdict
from pathlib import Path

import pytest

import tianshu_tui

PACKAGE = Path(tianshu_tui.__file__).parent


@functools.cache
def files_in(package):
    """The path and the syntax tree of each module, by its dotted name."""
    files = {}
    for file in sorted(package.rglob("*.py")):
        name = ".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
        files[name] = file, ast.parse(file.read_bytes())
    return files


def imports_of(module, files):
    """Every import counts, also one in a function, under TYPE_CHECKING or through `import_module`."""
    file, tree = files[module]
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(source, names, level):
                source = ".".join(filter(None, [level and package.rsplit(".", level - 1)[0], source]))
                yield from (name if (name := f"{source}.{alias.name}") in files else source for alias in names)
            case ast.Call() if any(getattr(part, "id", "") == "import_module" for part in (node.func, *node.args)):
                yield from (argument.value for argument in node.args if isinstance(argument, ast.Constant))


def import_circle(package):
    files = files_in(package)
    graph = {module: sorted(files.keys() & imports_of(module, files)) for module in files}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return []


def repeated_classes(package):
    places = defaultdict(list)
    for module, (_, tree) in files_in(package).items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(module)
    return {name: modules for name, modules in places.items() if len(modules) > 1}


def test_no_modules_import_each_other_in_a_circle():
    circle = import_circle(PACKAGE)
    assert not circle, " imports ".join(circle)


def test_each_class_name_is_defined_once():
    assert repeated_classes(PACKAGE) == {}


@pytest.mark.parametrize(
    "way_back",
    [
        "import shop.cart",
        "def late():\n    from shop import cart",
        "if TYPE_CHECKING:\n    from shop.cart import Cart",
        "from .cart import Cart",
        "to_thread(import_module, 'shop.cart')",
    ],
)
def test_the_checks_find_a_hidden_circle_and_a_nested_class(tmp_path, way_back):
    (shop := tmp_path / "shop").mkdir()
    (shop / "cart.py").write_text("from shop import price\nclass Cart: ...")
    (shop / "price.py").write_text(f"{way_back}\nclass Price:\n    class Cart: ...")

    assert set(import_circle(shop)) == {"shop.cart", "shop.price"}
    assert repeated_classes(shop) == {"Cart": ["shop.cart", "shop.price"]}
