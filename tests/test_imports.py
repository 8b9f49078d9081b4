"""``lint-imports`` orders the folders. Within them, too, no module may come to import itself."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import fewlabel

ROOT = Path(fewlabel.__file__).parent
FILES = {
    ".".join(file.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in ROOT.rglob("*.py")
}


def imported_by(file):
    """Imports within functions and under ``TYPE_CHECKING`` count too."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (
                name if (name := f"{node.module}.{alias.name}") in FILES else node.module for alias in node.names
            )


def test_the_modules_have_no_import_cycle():
    graph = {name: FILES.keys() & imported_by(file) for name, file in FILES.items()}
    order = list(TopologicalSorter(graph).static_order())  # which names the modules of a cycle in its error
    assert order.index("fewlabel.errors") < order.index("fewlabel.cli")
