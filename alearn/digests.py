"""Short hashes, which show whether the inputs of a stored result have changed."""

import ast
import hashlib
import inspect
import json
from functools import cache
from pathlib import Path
from types import ModuleType

LENGTH = 16


def digest(*values: object) -> str:
    """Return a hash of any values that can be written as JSON."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:LENGTH]


def file_digest(path: Path) -> str:
    """Return a hash of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:LENGTH]


@cache
def code_digest(*modules: ModuleType) -> str:
    """Return a hash of the modules' code, ignoring layout, comments and docstrings."""
    trees = (ast.parse(inspect.getsource(module)) for module in modules)
    return digest(sorted(ast.unparse(_WithoutDocstrings().visit(tree)) for tree in trees))


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node
