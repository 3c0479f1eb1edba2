"""Reads linear comparisons from text, in exact arithmetic. The text is parsed, never evaluated."""

import ast
import difflib
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any

from bcofast.core.checks import LARGEST
from bcofast.tuning.parameters import Choice, Range, fraction

MAX_LENGTH = 50_000
#: No number that a person means has more bits than this; a longer one would be slow.
MAX_BITS = 2_200

#: A sum of multiples of parameters. The constant is under the key None.
Sum = dict[str | None, Fraction]

RELATIONS = {
    ast.LtE: (1, "<="),
    ast.Lt: (1, "<"),
    ast.GtE: (-1, "<="),
    ast.Gt: (-1, "<"),
    ast.Eq: (1, "=="),
}
SYMBOLS = str.maketrans({"≤": "<=", "≥": ">=", "≠": "!=", "×": "*", "\N{MINUS SIGN}": "-"})


class NotLinearError(ValueError):
    """The text may still make sense as a nonlinear constraint."""


@dataclass(frozen=True)
class Comparison:
    """The sum of weights[name] * name, in this relation (<=, < or ==) to the limit."""

    weights: dict[str, Fraction]
    relation: str
    limit: Fraction
    text: str


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    close = difflib.get_close_matches(name, list(known), 1)
    return f"; did you mean {close[0]!r}?" if close else ""


class Reader:
    """Reads a constraint on these parameters. A subclass gives names another meaning."""

    KIND, EXAMPLE = "constraint", "a + b <= 10"
    #: What a name that is no parameter's looks like.
    NAME = r"[^\W\d][\w.]*"
    FORM = "it must compare two linear sums with <=, >=, ==, < or >"
    LONE_EQUALS = "write == for an equality"
    NUMBER_BEFORE_NAME = "write a product with *, as in 2*a"

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self.parameters, self.kind = parameters, self.KIND
        self.names: dict[str, str] = {}

    def comparisons(self, text: str) -> list[Comparison]:
        """One for each comparison in the text, which may be a chain such as "a <= b <= c"."""
        return self.explained(text, self.parse)

    def explained[Found](self, text: str, parse: Callable[[str], Found]) -> Found:
        """What `parse` finds. If it fails, the error quotes the text and gives the cause."""
        kind = self.kind
        if not isinstance(text, str):
            raise TypeError(f'a {kind} must be text, such as "{self.EXAMPLE}", not {text!r}')
        if len(text) > MAX_LENGTH:
            raise ValueError(f"the {kind} {text[:40]!r}... is over {MAX_LENGTH:,} characters long")
        try:
            return parse(text)
        except RecursionError, MemoryError:
            cause = "it is nested too deeply"
        except SyntaxError as error:
            lone_equals = re.search(r"(?<![<>=!])=(?![<>=])", text)
            cause = self.LONE_EQUALS if lone_equals else f"it cannot be read ({error.msg})"
            if re.search(r"\b\d+(\.\d*)? *(?![eE][-+]?\d)[^\W\d]", text):
                cause += f"; {self.NUMBER_BEFORE_NAME}"
        except ValueError as error:
            cause = str(error)
        raise ValueError(f"in the {kind} {text!r}: {cause}")

    def name_pattern(self, text: str) -> str:
        usable = [name for name in self.parameters if name[:1].isidentifier() and name in text]
        return "|".join([*map(re.escape, sorted(usable, key=len, reverse=True)), self.NAME])

    def stand_in(self, match: re.Match[str]) -> str:
        key = f"p{len(self.names)}"
        self.names[key] = match[0]
        return key

    def source(self, text: str) -> str:
        """Stand-ins let a name be one that Python would not take, such as lambda or pool-size."""
        pattern = rf"(?<![\w.])(?:{self.name_pattern(text)})(?![\w.])"
        return re.sub(pattern, self.stand_in, text.translate(SYMBOLS))

    def tree(self, text: str) -> ast.expr:
        self.names.clear()
        source = self.source(text)
        if "#" in source:
            raise ValueError("it may not hold a comment")
        return ast.parse(" ".join(source.split()), mode="eval").body

    def parse(self, text: str) -> list[Comparison]:
        tree = self.tree(text)
        if not isinstance(tree, ast.Compare) or {*map(type, tree.ops)} - RELATIONS.keys():
            raise ValueError(self.FORM)
        sides, found = map(self.read, [tree.left, *tree.comparators]), []
        for (left, right), operator in zip(pairwise(sides), tree.ops, strict=True):
            sign, relation = RELATIONS[type(operator)]
            terms = scaled(added(dict(left), right, -1), Fraction(sign))
            weights = {name: weight for name, weight in terms.items() if name and weight}
            found.append(Comparison(weights, relation, -terms[None], text))
        return found

    def read(self, node: ast.expr) -> Sum:
        total: Sum = {None: Fraction(0)}
        # A long sum is a deep tree, so it is unwound by a loop.
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            added(total, self.read(node.right), 1 if isinstance(node.op, ast.Add) else -1)
            node = node.left
        return added(total, self.read_term(node), 1)

    def read_term(self, node: ast.expr) -> Sum:
        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < math.inf:
                return {None: checked_size(fraction(number))}
            case ast.Name(id=key):
                return self.read_name(self.names.get(key, key))
            case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign, operand=operand):
                return added({}, self.read(operand), 1 if isinstance(sign, ast.UAdd) else -1)
            case ast.BinOp(op=ast.Mult() | ast.Div() | ast.Pow()):
                return _multiply(self.read(node.left), node.op, self.read(node.right))
        raise NotLinearError("it is not linear: only finite numbers, names and + - * / may be used")

    def read_name(self, name: str) -> Sum:
        if name not in self.parameters:
            raise ValueError(f"{name!r} is not a parameter{suggestion(name, self.parameters)}")
        parameter = self.parameters[name]
        if isinstance(parameter, Choice):
            raise ValueError(f"{name!r} is a Choice, which has no order; make it an Ordered")
        if isinstance(parameter, Range):
            if parameter.low < parameter.high:
                return {None: Fraction(0), name: Fraction(1)}
            parameter = parameter.low
        if not isinstance(parameter, int | float) or not math.isfinite(parameter):
            raise ValueError(f"{name!r} is fixed at {parameter!r}, which is not a finite number")
        return {None: checked_size(fraction(parameter))}


def _multiply(left: Sum, operator: ast.operator, right: Sum) -> Sum:
    if isinstance(operator, ast.Mult) and len(left) == 1:
        return scaled(right, left[None])
    if len(right) > 1 or (isinstance(operator, ast.Pow) and len(left) > 1):
        raise NotLinearError("it is not linear: names may be multiplied only by numbers")
    number = right[None]
    if isinstance(operator, ast.Mult):
        return scaled(left, number)
    if not (number if isinstance(operator, ast.Div) else left[None] or number >= 0):
        raise ValueError("it divides by zero")
    if isinstance(operator, ast.Div):
        return scaled(left, 1 / number)
    if abs(number) > 100:
        raise ValueError("an exponent must be from -100 to 100")
    if number.denominator > 1:
        raise NotLinearError("it is not linear: an exponent must be a whole number")
    return {None: checked_size(left[None] ** int(number))}


def added(total: Sum, terms: Sum, sign: int) -> Sum:
    for name, weight in terms.items():
        total[name] = checked_size(total.get(name, 0) + sign * weight)
    return total


def scaled(terms: Sum, factor: Fraction) -> Sum:
    return {name: checked_size(weight * factor) for name, weight in terms.items()}


def checked_size(number: Fraction) -> Fraction:
    if number.denominator.bit_length() > MAX_BITS or not (
        1 / LARGEST <= abs(number) <= LARGEST or not number
    ):
        raise ValueError(f"its numbers must be from {1 / LARGEST:g} to {LARGEST:g} in size, or 0")
    return number
