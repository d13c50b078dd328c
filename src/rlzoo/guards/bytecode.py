"""Finds the variables, attributes and items that each line of a function accesses."""

import dis
import functools
from collections import defaultdict
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, Literal, NamedTuple

Kind = Literal["constant", "local", "global", "module", "attribute", "method", "item", "unknown"]
NO_EFFECT_OPS = ("PRECALL", "KW_NAMES", "PUSH_NULL", "EXTENDED_ARG", "NOP")
ATTRIBUTE_OPS = ("LOAD_METHOD", "IMPORT_FROM")  # besides those that end in _ATTR
REFLECTION_NAMES = ("getattr", "hasattr", "setattr", "vars", "attrgetter")


class Expression(NamedTuple):
    """A side-effect-free expression, such as `self.options["weight"]`."""

    kind: Kind
    key: Any = None  # a constant's value, a variable's name, or the Expression of a name or index
    base: Any = None  # the Expression whose attribute or item this is


UNKNOWN = Expression("unknown")  # the result of any other instruction


@dataclass
class Line:
    """The accesses of one source line."""

    # Their values reach code that may read all their contents, such as an operator or a call.
    used: list[Expression] = field(default_factory=list)
    assigned: list[Expression] = field(default_factory=list)  # the two sides of assignments
    binds_local: bool = False
    uses_reflection: bool = False  # it accesses an attribute by a computed name


@functools.lru_cache(maxsize=4096)
def find_accesses(code: CodeType, first_line_number: int) -> dict[int, Line]:
    """Return the accesses of `code` by line number. `first_line_number` is only a cache key."""
    parser, instructions = _Parser(code), list(dis.get_instructions(code))
    for instruction in instructions:
        parser.parse_instruction(instruction)
    parser.flush_stack()
    if any(x.opname == "MATCH_CLASS" for x in instructions):  # a pattern reads attributes
        for line in parser.lines.values():
            line.uses_reflection = True
    return dict(parser.lines)


class _Parser:
    """Simulates the top of the value stack, as far as it consists of Expressions.

    An instruction that it does not know marks the whole stack as used, which errs on the side of
    guarding too much.
    """

    def __init__(self, code: CodeType) -> None:
        self._first_argument = code.co_varnames[0] if code.co_argcount else ""
        self.lines: dict[int, Line] = defaultdict(Line)
        self._line = Line()
        self._stack: list[tuple[Expression, Line]] = []  # with the line that evaluates each

    def parse_instruction(self, instruction: dis.Instruction) -> None:
        op, argument = instruction.opname, instruction.argval
        if instruction.is_jump_target:
            self.flush_stack()
        if instruction.positions and instruction.positions.lineno is not None:
            self._line = self.lines[instruction.positions.lineno]
        if op == "LOAD_CONST":
            self._push(Expression("constant", argument))
        elif "_FAST" in op or op.endswith(("_DEREF", "_CLOSURE", "_GLOBAL")):
            self._parse_variables(op, argument)
        elif op.endswith("_ATTR") or op in ATTRIBUTE_OPS:
            is_method = op == "LOAD_METHOD" or "NULL" in instruction.argrepr
            name = Expression("constant", argument)
            self._parse_access(op, "method" if is_method else "attribute", name)
        elif op.endswith("_SUBSCR"):
            self._parse_access(op, "item", self._pop())
        elif op == "IMPORT_NAME":
            self.flush_stack()
            self._push(Expression("module", argument))
        elif op == "COPY" and len(self._stack) >= argument:
            self._push(self._stack[-argument][0])
        elif op not in NO_EFFECT_OPS and not (op == "CALL" and self._parse_lookup_call(argument)):
            self.flush_stack()

    def flush_stack(self) -> None:
        for expression, line in self._stack:
            name = expression.key.key if expression.kind == "method" else expression.key
            if expression.kind != "constant":
                line.used.append(expression)
                line.uses_reflection |= name in REFLECTION_NAMES
        self._stack.clear()

    def _parse_variables(self, op: str, names: Any) -> None:
        """From Python 3.13, one instruction can access two, as STORE_FAST_LOAD_FAST does."""
        kind: Kind = "global" if op.endswith("_GLOBAL") else "local"
        verbs = [word for word in op.split("_") if word in ("LOAD", "STORE", "DELETE")]
        for verb, name in zip(verbs, names if isinstance(names, tuple) else [names], strict=False):
            if verb == "LOAD":
                self._push(Expression(kind, name))
                continue
            self._line.assigned.append(Expression(kind, name))
            self._line.binds_local = True
            if verb == "STORE" and self._stack:
                value, line = self._stack.pop()
                line.assigned.append(value)

    def _parse_access(self, op: str, kind: Kind, key: Expression) -> None:
        base = self._pop()
        expression = Expression(kind, key, base)
        if op.startswith(("STORE", "DELETE")):
            self._line.assigned.append(expression)
            self.flush_stack()
        elif op == "IMPORT_FROM":  # leaves the module on the stack
            self._push(base)
            self._push(expression)
        else:
            self._push(expression)

    def _parse_lookup_call(self, num_arguments: int) -> bool:
        """Parse `getattr(x, name)`, `x.get(key)`, `globals()` or `super()`, or return False."""
        if len(self._stack) <= num_arguments:
            return False
        function, *arguments = (x for x, _ in self._stack[-num_arguments - 1 :])
        if function[:2] in (("global", "getattr"), ("global", "hasattr")) and num_arguments >= 2:
            result, defaults = Expression("attribute", arguments[1], arguments[0]), arguments[2:]
        elif function[:2] == ("method", Expression("constant", "get")) and arguments:
            result, defaults = Expression("item", arguments[0], function.base), arguments[1:]
        elif function[:2] == ("global", "globals"):
            result, defaults = Expression("global"), []
        elif function[:2] == ("global", "super") and not arguments:
            result, defaults = Expression("local", self._first_argument), []
        else:
            return False
        del self._stack[-num_arguments - 1 :]
        self._line.used += defaults
        self._push(result)
        return True

    def _push(self, expression: Expression) -> None:
        self._stack.append((expression, self._line))

    def _pop(self) -> Expression:
        return self._stack.pop()[0] if self._stack else UNKNOWN
