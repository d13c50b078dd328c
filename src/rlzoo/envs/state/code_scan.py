"""Finds the state that an env's code can reach other than through its attributes."""

import contextlib
import dis
import functools
import json
import sys
import types
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from rlzoo.envs.state import objects
from rlzoo.envs.state.objects import get_qualified_name, is_library
from rlzoo.envs.state.snapshot import Origins, encode_objects, walk_objects

# These methods do not run between two transitions.
SKIPPED_METHODS = ("__init__", "__del__", "__repr__", "close", "render")
# The modules of the standard library that reach state outside Python's objects.
EXTERNAL_MODULES = {"socket", "_socket", "subprocess", "multiprocessing", "ctypes", "mmap"}
EXTERNAL_MODULES |= {"sqlite3", "_sqlite3", "shelve", "dbm", "http", "urllib", "xmlrpc"}


class CodeScan:
    """Follows the global names, closures and imports in the user's code that `roots` can run.

    Attributes:
        code: the classes and functions that were found, by qualified name.
        variables: the module globals, closure variables and default arguments that hold data.
        external: the names of compiled or I/O modules, whose state cannot be read.
    """

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.code: dict[str, Any] = {}
        self.variables: dict[str, Any] = {}
        self.external: list[str] = []
        self._root_ids = {id(x) for x in roots.values()}
        self._visited: dict[Any, Any] = {}
        self._pending = list(roots.values())
        while self._pending:
            pending, self._pending = self._pending, []
            for _, value, kind in walk_objects({str(i): x for i, x in enumerate(pending)}):
                self._scan_value(value, kind)

    def get_user_classes(self) -> dict[str, type]:
        return {k: x for k, x in self.code.items() if objects.get_kind(x) == "class"}

    def compute_checksums(self) -> dict[str, int | None]:
        """Return a checksum of each variable, or None if it holds an unreadable object."""
        return {name: self._compute_checksum(x) for name, x in self.variables.items()}

    def _compute_checksum(self, variable: Any) -> int | None:
        large_objects = []

        def is_excluded(value: Any) -> bool:
            if objects.is_bulk(value, kind := objects.get_kind(value)):
                large_objects.append(objects.compute_checksum(value))
                return large_objects[-1] is not None
            return kind == "class" or id(value) in self._root_ids  # the snapshot has these

        nodes = encode_objects({"": variable}, Origins({}), is_excluded)
        if any(node.get("kind") == "opaque" and node["data"] is None for node in nodes):
            return None
        return zlib.crc32(json.dumps([nodes, large_objects]).encode())

    def _scan_value(self, value: Any, kind: str) -> None:
        if kind in ("scalar", "custom", "stateless"):
            return
        if kind == "container" and objects.is_bulk(value, kind):  # its items are probably alike
            self._add_pending(next(iter(value.values() if isinstance(value, dict) else value)))
        if isinstance(value, types.ModuleType):
            self._scan_module(value, None)
        elif isinstance(value, type):
            self._scan_class(value)
        elif isinstance(value, types.FunctionType):
            self._scan_function(value)
        elif callable(value) and kind in ("code", "opaque"):
            self._check_external(getattr(value, "__module__", None), is_compiled=True)
        elif isinstance(value, types.MethodType):
            self._add_pending(value.__func__)
        else:
            self._scan_class(type(value))

    def _add_pending(self, value: Any) -> None:
        if id(value) not in self._visited:
            self._visited[id(value)] = value
            self._pending.append(value)

    def _check_external(self, module_name: str | None, is_compiled: bool) -> None:
        is_io = str(module_name).partition(".")[0] in EXTERNAL_MODULES
        if is_io or (is_compiled and not is_library(module_name)):
            self.external.append(str(module_name))

    def _scan_class(self, cls: type) -> None:
        if self.code.get(name := get_qualified_name(cls)) is cls:
            return
        self.code[name] = cls
        self._check_external(vars(cls).get("__module__"), is_compiled=False)
        for base in filter(objects.is_user_class, cls.__mro__):
            self._add_pending(base)
            for member in (x for key, x in vars(base).items() if key not in SKIPPED_METHODS):
                if isinstance(member, property):
                    functions = [member.fget, member.fset]
                else:
                    functions = [getattr(member, "__func__", member)]
                for function in (x for x in functions if isinstance(x, types.FunctionType)):
                    self._add_pending(function)

    def _scan_module(self, module: types.ModuleType, names: frozenset[str] | None) -> None:
        """Follow the attributes `names` of `module`, or all of them."""
        source = getattr(module, "__file__", None)
        self._check_external(module.__name__, bool(source) and not str(source).endswith(".py"))
        if not is_library(module.__name__) and (id(module), names) not in self._visited:
            self._visited[id(module), names] = module
            for name, value in list(vars(module).items()):
                if name[:2] != "__" and (names is None or name in names):
                    self._add_variable(f"{module.__name__}.{name}", value, names)

    def _scan_function(self, function: types.FunctionType) -> None:
        self.code[name := get_qualified_name(function)] = function
        self._check_external(function.__module__, is_compiled=False)
        if is_library(module_name := function.__globals__.get("__name__")):
            self._add_pending(getattr(function, "__wrapped__", None))
            return
        global_names, imports, names = _get_names(function.__code__)
        for key in sorted(global_names & function.__globals__.keys()):
            self._add_variable(f"{module_name}.{key}", function.__globals__[key], names)
        for key in sorted(imports & sys.modules.keys()):
            self._scan_module(sys.modules[key], names)
        for key, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with contextlib.suppress(ValueError):  # the cell is empty
                self._add_variable(f"{name}.{key}", cell.cell_contents, names)
        for key in ("__defaults__", "__kwdefaults__", "__dict__"):
            if value := getattr(function, key):
                self._add_variable(f"{name}.{key}", value, names)

    def _add_variable(self, name: str, value: Any, names: frozenset[str] | None) -> None:
        if isinstance(value, types.ModuleType):
            self._scan_module(value, names)
            return
        value = getattr(value, "__wrapped__", value) if callable(value) else value
        self._add_pending(value)
        if not isinstance(value, objects.CODE_TYPES) or objects.get_kind(value) == "bound":
            # The closures of several instances have the same name.
            while self.variables.setdefault(name, value) is not value:
                name += "'"


@functools.cache
def _get_names(code: types.CodeType) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """Return the globals, the imported modules and all names that `code` uses."""
    instructions = [x for nested in _iterate_code(code) for x in dis.get_instructions(nested)]
    return (
        frozenset(x.argval for x in instructions if x.opname.endswith("_GLOBAL")),
        frozenset(x.argval for x in instructions if x.opname == "IMPORT_NAME"),
        frozenset(name for nested in _iterate_code(code) for name in nested.co_names),
    )


def _iterate_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _iterate_code(constant)
