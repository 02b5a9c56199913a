"""Short fingerprints, by which stored results know whether what they rest on has changed."""

import ast
import hashlib
import inspect
import json
from functools import cache
from pathlib import Path
from types import ModuleType

LENGTH = 16


def digest(*values: object) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:LENGTH]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:LENGTH]


@cache
def code_digest(*modules: ModuleType) -> str:
    """Of the modules' statements. Layout, comments and docstrings play no part."""
    statements = []
    for module in modules:
        tree = _WithoutDocstrings().visit(ast.parse(inspect.getsource(module)))
        statements.append(ast.unparse(tree))
    return digest(sorted(statements))


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node
