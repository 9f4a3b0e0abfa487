"""What import-linter does not hold: no circles, small folders, and privacy between packages."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

import grimp
import pytest

CHECKOUT = Path(__file__).parents[2]
SOURCES = sorted(
    file for top in ("mechinterp", "experiments") for file in (CHECKOUT / top).rglob("*.py")
)
OF_NAMED_TUPLES = {"_replace", "_asdict", "_fields"}


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions count, and so do those for the type checker."""
    graph = grimp.build_graph("mechinterp", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 100


def test_no_folder_of_the_core_holds_over_15_files():
    modules = [file for file in SOURCES if file.is_relative_to(CHECKOUT / "mechinterp")]
    counts = Counter(file.parent for file in modules if file.name != "__init__.py")
    assert [folder for folder, count in counts.items() if count > 15] == []


def foreign_private_fields(text):
    """Those that a file uses and does not define."""
    nodes = list(ast.walk(ast.parse(text)))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = {node.attr for node in attributes if getattr(node.value, "id", "") in ("self", "cls")}
    own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    private = {node.attr for node in attributes if node.attr[0] == "_" and node.attr[-2:] != "__"}
    return private - own - OF_NAMED_TUPLES


@pytest.mark.parametrize("text", ["runs._results.folder", "def f(run): return run._task"])
def test_a_reach_into_a_private_field_is_caught(text):
    assert foreign_private_fields(text)


def test_no_file_reaches_into_anothers_private_fields():
    found = {file: foreign_private_fields(file.read_text("utf-8")) for file in SOURCES}
    assert {name: fields for name, fields in found.items() if fields} == {}
