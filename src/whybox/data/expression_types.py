"""Checking an expression against the kinds of its columns, which gives the tree that `deriving` computes."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import pandas as pd

from whybox.core.errors import suggest
from whybox.data.cleaning import find_columns, find_levels
from whybox.data.dataset import Column, Derived
from whybox.data.expression_syntax import Tree, parse

DAY = 86_400_000_000  # in microseconds
MAX_WRITTEN_OUT = 20_000  # characters, once the derived columns in it are replaced by their own trees
_COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
_COMPARISONS |= {">": operator.gt, ">=": operator.ge}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


class _Typed(NamedTuple):
    tree: Tree
    kind: Literal["a number", "a flag", "a date", "labels", "text"]
    name: str  # for messages
    column: Column | None = None


def checked(expression: str, earlier: Mapping[str, Derived], find: Callable[[str], tuple[str, Column]]) -> Derived:
    """`find` gives a column of the table under its own spelling. Raises ValueError, with the remedy."""

    def typed(tree: Tree) -> _Typed:
        match tree:
            case ["value", value]:
                return _Typed(tree, "text" if isinstance(value, str) else "a number", repr(value))
            case ["column", name]:
                for place in find_columns(earlier, [name]).values():
                    derived = list(earlier.values())[place]
                    return _Typed(derived.tree, "a flag" if derived.is_flag else "a number", repr(name))
                name, column = find(name)
                kinds: dict[str, Any] = {"numeric": "a number", "datetime": "a date"}
                return _Typed(["column", name], kinds.get(column.kind, "labels"), repr(name), column)
        return _operation(tree[0], [typed(operand) for operand in tree[1:]])

    result = typed(parse(expression))
    tree = _number(result)
    if len(repr(tree)) > MAX_WRITTEN_OUT:
        raise ValueError("with the derived columns that it uses, it is too long. Compute it before the export.")
    return Derived(expression=expression, tree=tree, is_flag=result.kind != "a number")


def _operation(operation: str, operands: list[_Typed]) -> _Typed:
    if operation in _COMPARISONS:
        return _Typed(_comparison(operation, *operands), "a flag", "a comparison")
    if operation in ("and", "or", "not"):
        return _Typed([operation, *map(_flag, operands)], "a flag", f"the result of `{operation}`")
    if operation == "is_missing" and operands[0].kind != "text":
        return _Typed([operation, operands[0].tree], "a flag", "is_missing")
    if operation == "-" and "a date" in (operands[0].kind, operands[1].kind):
        return _Typed(["/", ["-", *map(_date, operands)], ["value", DAY]], "a number", "a difference of dates")
    return _Typed([operation, *map(_number, operands)], "a number", f"the result of `{operation}`")


def _comparison(sign: str, left: _Typed, right: _Typed) -> Tree:
    if "a date" in (left.kind, right.kind):
        return [sign, _date(left), _date(right)]
    if left.tree[0] == "value" and right.kind == "labels":
        sign, left, right = _MIRRORED[sign], right, left
    if left.column is None or left.kind != "labels" or (right.tree[0] != "value" and right.kind != "labels"):
        return [sign, _number(left), _number(right)]
    levels, is_equality = left.column.levels, sign in ("==", "!=")
    if right.column and left.column.kind == right.column.kind == "ordinal" and levels == right.column.levels:
        return [sign, left.tree, right.tree]
    if not is_equality and (right.column or left.column.kind != "ordinal"):
        shared = f", the same as those of {right.name}" if right.column else ""
        raise ValueError(f"`{sign}` needs an order of the levels of {left.name}{shared}. Give one under `columns`.")
    if right.column:
        places = zip(right.column.levels, find_levels(right.column.levels, levels), strict=True)
        spellings = {level: levels[place] for level, place in places if place >= 0 and levels[place] != level}
        equal = ["same", left.tree, right.tree, ["value", spellings]]
    else:
        (place,) = find_levels([right.tree[1]], levels)
        if place < 0:
            raise ValueError(f"{left.name} is never {right.name}. {suggest(right.tree[1], levels)}")
        holds = _COMPARISONS["==" if is_equality else sign]
        equal = ["among", left.tree, ["value", [level for at, level in enumerate(levels) if holds(at, place)]]]
    return ["not", equal] if sign == "!=" else equal


def _as_flag(operand: _Typed) -> Tree | None:
    """A column of yes and no, in any spelling, is a flag too."""
    if operand.kind == "labels" and operand.column:
        places = find_levels([False, True], levels := operand.column.levels)
        if 0 < len(levels) == sum(place >= 0 for place in places):
            return ["among", operand.tree, ["value", [levels[place] for place in places[1:] if place >= 0]]]
    return operand.tree if operand.kind == "a flag" else None


def _flag(operand: _Typed) -> Tree:
    if tree := _as_flag(operand):
        return tree
    raise ValueError(f"{operand.name} is {operand.kind}, but `and`, `or` and `not` take comparisons, such as x > 0.")


def _number(operand: _Typed) -> Tree:
    if tree := operand.tree if operand.kind == "a number" else _as_flag(operand):
        return tree
    remedy = {
        "a date": "Subtract another date from it, which gives days, or compare it with one.",
        "labels": "Compare it with a quoted label, or set its `kind` to numeric under `columns`.",
        "text": "Write a number without quotes, and a column's name in backticks.",
    }[operand.kind]
    verb = "holds" if operand.kind == "labels" else "is"
    raise ValueError(f"{operand.name} {verb} {operand.kind}, where a number is needed. {remedy}")


def _date(operand: _Typed) -> Tree:
    if operand.kind == "a date":
        return operand.tree
    if operand.kind == "text" and operand.tree[1][:4].isdecimal():
        moment = pd.to_datetime(operand.tree[1], format="ISO8601", errors="coerce", utc=True)
        if pd.notna(moment):
            return ["value", int(moment.as_unit("us").asm8.view("int64"))]
    raise ValueError(
        f"{operand.name} is no date, but stands beside one. Write a date in quotes, like '2024-01-31', or set a "
        "column's `date_format` under `columns`."
    )
