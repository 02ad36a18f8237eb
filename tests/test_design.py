"""The rules of docs/architecture.md that no linter holds."""

import ast
import inspect
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest

from bspmine.algorithms import FAMILIES
from bspmine.algorithms.family import Family
from tests.support import ROOT

SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_text())
    for package in ("bspmine", "costmodel")
    for path in sorted((ROOT / package).rglob("*.py"))
}


def test_a_class_name_has_one_meaning():
    modules_of = defaultdict(list)
    for module, tree in SOURCES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                modules_of[node.name.lstrip("_")].append(module)
    assert len(modules_of) > 200
    assert {name: modules for name, modules in modules_of.items() if len(modules) > 1} == {}


def imported_modules(tree):
    """Return the project's modules that a file imports anywhere, also inside functions and for type checking."""
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                found.add(submodule if submodule in SOURCES else node.module)
        elif isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
    return found & SOURCES.keys()


def test_no_imports_form_a_circle():
    imports = {module: imported_modules(tree) - {module} for module, tree in SOURCES.items()}
    assert len(list(TopologicalSorter(imports).static_order())) == len(SOURCES)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_a_strategy_is_a_module_with_its_program_and_its_cost(family):
    for strategy in family.strategies:
        module = strategy.load()
        assert module.program.__module__ == module.__name__
        inspect.signature(module.program).bind("world", "data", "settings")
        inspect.signature(module.program).bind("world", "data", "settings", "checkpoints")
        if type(family).pilot is not Family.pilot:  # The default pilot infers the cost.
            assert module.cost.__module__ == module.__name__
            inspect.signature(module.cost).bind("settings", "memory_limit")
