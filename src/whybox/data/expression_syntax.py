"""Reading an expression of `derive` into a tree of plain data. Python parses the text, and never runs it."""

import ast
import math
import re
import warnings
from typing import Any

from whybox.core.errors import suggest

# ["column", name], ["value", a number, text or flag], or an operation followed by its operands.
Tree = list[Any]

MAX_LENGTH, MAX_DEPTH = 2000, 50
FUNCTIONS = {"abs": 1, "log": 1, "sqrt": 1, "is_missing": 1, "min": 2, "max": 2}  # with their number of arguments
_OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.And: "and", ast.Or: "or", ast.Not: "not", ast.USub: "negative"},
}
_QUOTED = re.compile(r"""`([^`]+)`|"[^"]*"|'[^']*'""")
_ALLOWED = f"Use columns, numbers, quoted labels, + - * / // % **, comparisons, and, or, not, {', '.join(FUNCTIONS)}."


def parse(expression: str) -> Tree:
    """Raises ValueError, with the remedy, for anything but the operations that are listed here."""
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"the expression is longer than {MAX_LENGTH:,} characters. Derive its parts one by one.")
    names: dict[str, str] = {}

    def stand_in(quoted: re.Match[str]) -> str:
        if quoted[1] is None:
            return quoted[0]
        names[key := f"_backticks_{len(names)}_"] = quoted[1]
        return f" {key} "

    text = _QUOTED.sub(stand_in, " ".join(expression.split())).strip()
    try:
        if "#" in _QUOTED.sub("", text):  # Python would skip the rest as a comment
            raise SyntaxError("it holds a #")
        with warnings.catch_warnings(action="ignore"):
            node = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ValueError(
            f"{expression[:200]!r} is no expression: {getattr(error, 'msg', 'it is nested too deeply')}. Write it like "
            "`debt / income`, with == for equal, and backticks around a name that holds spaces or signs."
        ) from None
    tree = _Reader(text, names).read(node, 0)
    if not columns_in(tree):
        raise ValueError(f"{expression[:200]!r} uses no column. Put backticks, not quotes, around a column's name.")
    return tree


def columns_in(tree: Tree) -> list[str]:
    if tree[0] in ("column", "value"):
        return tree[1:] if tree[0] == "column" else []
    return list(dict.fromkeys(name for operand in tree[1:] for name in columns_in(operand)))


class _Reader:
    def __init__(self, text: str, names: dict[str, str]) -> None:
        self._text, self._names = text, names

    def read(self, node: ast.expr, depth: int) -> Tree:
        if depth > MAX_DEPTH:
            raise ValueError(f"the expression is over {MAX_DEPTH} operations deep. Derive its parts one by one.")

        def joined(operation: str, *operands: ast.expr) -> Tree:
            return [operation, *(self.read(operand, depth + 1) for operand in operands)]

        match node:
            case ast.Name(id="true" | "false" as word):  # as YAML spells them
                return ["value", word == "true"]
            case ast.Name() | ast.Attribute() if re.fullmatch(r"[^\s()\[\]'\"]+", self._written(node)):
                return ["column", self._names.get(name := self._written(node), name)]  # such as hours.per.week
            case ast.Constant(value=bool(value) | str(value)):
                return ["value", value]
            case ast.Constant(value=int(number) | float(number)) if abs(number) < 1e300 and math.isfinite(number):
                return ["value", number]
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float())):
                return ["value", -self.read(node.operand, depth)[1]]
            case ast.UnaryOp(op=op) if type(op) in _OPERATORS:
                return joined(_OPERATORS[type(op)], node.operand)
            case ast.BinOp(op=op) if type(op) in _OPERATORS:
                return joined(_OPERATORS[type(op)], node.left, node.right)
            case ast.BoolOp(op=op):
                return joined(_OPERATORS[type(op)], *node.values)
            case ast.Compare(ops=ops) if all(type(op) in _OPERATORS for op in ops):
                sides = [node.left, *node.comparators]
                links = [joined(_OPERATORS[type(op)], *sides[at : at + 2]) for at, op in enumerate(ops)]
                return links[0] if len(links) == 1 else ["and", *links]
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                if name not in FUNCTIONS:
                    raise ValueError(f"there is no function {name!r}. {suggest(name, FUNCTIONS)}")
                if len(node.args) != FUNCTIONS[name]:
                    raise ValueError(f"{name} takes {FUNCTIONS[name]} argument(s), not {len(node.args)}.")
                return joined(name, *node.args)
        shown = re.sub(r" ?(_backticks_\d+_) ?", lambda key: f"`{self._names.get(key[1])}`", self._written(node))
        raise ValueError(f"{shown[:80]!r} is not allowed in an expression. {_ALLOWED}")

    def _written(self, node: ast.expr) -> str:
        """Not the node's own name, in which Python has normalised letters such as µ."""
        return str(ast.get_source_segment(self._text, node))
