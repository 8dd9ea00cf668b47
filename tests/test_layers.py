"""Imports between the package's parts run one way."""

import ast
import graphlib
from collections import defaultdict

from tests.support.samples import ROOT


def imported_parts(path):
    """What is imported only for annotations does not count."""
    tree = ast.parse(path.read_text())
    tree.body = [
        node for node in tree.body if not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test))
    ]
    modules = [node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    return {module.split(".")[1] for module in modules if module.startswith("uffmig.")}


def test_no_part_depends_on_one_that_depends_on_it():
    needs = defaultdict(set)
    for path in (ROOT / "uffmig").rglob("*.py"):
        part = path.relative_to(ROOT / "uffmig").parts[0].removesuffix(".py")
        needs[part] |= imported_parts(path) - {part}
    order = list(graphlib.TopologicalSorter(needs).static_order())
    assert order.index("reading") < order.index("lowering") < order.index("commands") < order.index("cli")
