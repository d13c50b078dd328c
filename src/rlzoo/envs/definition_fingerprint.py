"""Identifies the code and the constants of a user's env that a config names by import path."""

import ast
import inspect
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from rlzoo.envs.fingerprint import ObjectHasher, is_library_module

LITERAL_TYPES = (bool, int, float, str, tuple, type(None))
COMPUTED_NODES = (ast.Call, ast.JoinedStr, ast.Subscript)


def compute_definition_digest(definitions: Iterable[Any]) -> str | None:
    """Return a digest of the user's classes and functions among `definitions`, if there are any.

    It covers the code and the constants that they use. It omits what differs between two runs of
    one program: the attributes of instances, and the current values of counters and caches.
    """
    own = [x for x in definitions if not is_library_module(getattr(x, "__module__", "builtins"))]
    return DefinitionHasher().hash_object(own)[:8] if own else None


class DefinitionHasher(ObjectHasher):
    """Hashes a variable by the source of its assignments, and a constant also by its value."""

    hashes_files = False  # a path in the code may name an output

    def __init__(self) -> None:
        super().__init__()
        self._modules: dict[str, tuple[dict[str, list[ast.AST]], set[str]]] = {}

    def select_variables(self, module_name: str, variables: Mapping[str, Any]) -> dict[str, Any]:
        selected = {}
        for path, value in variables.items():
            owner, _, name = path.rpartition(".")
            if (owner := owner or module_name) not in self._modules:
                self._modules[owner] = _parse_assignments(owner)
            assignments, reassigned = self._modules[owner]
            if _is_code(value):
                selected[path] = value
                continue
            sources = assignments.get(name, [])
            is_computed = any(isinstance(x, COMPUTED_NODES) for y in sources for x in ast.walk(y))
            is_constant = type(value) in LITERAL_TYPES and not (is_computed or name in reassigned)
            value_type = None if name in reassigned else type(value)
            selected[path] = [*map(ast.dump, sources), value if is_constant else value_type]
        return selected


def _is_code(value: Any) -> bool:
    is_definition = inspect.isclass(value) or inspect.ismodule(value) or inspect.isroutine(value)
    is_bound = not isinstance(getattr(value, "__self__", sys), type(sys))
    return (is_definition and not is_bound) or isinstance(value, property)


def _parse_assignments(module_name: str) -> tuple[dict[str, list[ast.AST]], set[str]]:
    """Return the expressions that the module and its class bodies assign to each name, and the
    names that it increments or that its methods assign."""
    assignments: dict[str, list[ast.AST]] = {}
    reassigned: set[str] = set()
    with suppress(OSError, TypeError, KeyError, SyntaxError):  # the module has no source file
        for node in ast.walk(ast.parse(inspect.getsource(sys.modules[module_name]))):
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                reassigned.add(node.target.id)
            if isinstance(node, ast.ClassDef):
                statements = (x for x in ast.walk(node) if isinstance(x, ast.Global))
                reassigned.update(name for statement in statements for name in statement.names)
                attributes = (x for x in ast.walk(node) if isinstance(x, ast.Attribute))
                reassigned.update(x.attr for x in attributes if isinstance(x.ctx, ast.Store))
            for statement in node.body if isinstance(node, ast.Module | ast.ClassDef) else ():
                if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
                    for name in (x for x in ast.walk(statement) if isinstance(x, ast.Name)):
                        if isinstance(name.ctx, ast.Store):
                            assignments.setdefault(name.id, []).append(statement.value)
    return assignments, reassigned
