"""Sorts the constraints: what is linear goes to the polytope, and the rest to formulas."""

import ast
import contextlib
import graphlib
import math
from collections.abc import Collection, Iterable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from bcofast.tuning._multiples import Multiple
from bcofast.tuning._syntax import Comparand, LogicReader
from bcofast.tuning._tape import Condition, Tape
from bcofast.tuning._text import Comparison, NotLinearError, Sum, added, scaled
from bcofast.tuning.parameters import Parameter, Range

MAX_CONSTRAINTS = 2_000
#: The most rows that abs, min and max are expanded to, and the most nodes that are tried.
MOST_PIECES, MOST_NODES = 16, 200


class LogRow(NamedTuple):
    """The sum of exponents[name] * log(name) is at most the limit, or equals it."""

    exponents: dict[str, float]
    is_equality: bool
    limit: float


class Logic:
    """`tuned` names the variables in order.

    `comparisons` are linear in the values, and `rules` are all other constraints. Those rules that
    are linear in logarithms are `log_rows` too, and those that set a step are `multiples`.
    `conditions` has a formula for each of the `conditional` variables, after any that it uses.
    """

    def __init__(
        self, parameters: Mapping[str, Any], tuned: Collection[str], constraints: Iterable[str]
    ) -> None:
        self._parameters, self._places = parameters, {name: j for j, name in enumerate(tuned)}
        self._reader = LogicReader(parameters, self._places)
        self.comparisons: list[Comparison] = []
        self.log_rows: list[LogRow] = []
        self.multiples: list[Multiple] = []
        self.rules = Tape(len(tuned), holds_if_inactive=True)
        self.conditions = Tape(len(tuned), holds_if_inactive=False)
        self.conditional = self._read_conditions()
        self._reader.kind = "constraint"
        for text in constraints:
            self._reader.explained(text, self._read_constraint)
            if len(self.comparisons) + len(self.rules.texts) > MAX_CONSTRAINTS:
                raise ValueError(f"there are over {MAX_CONSTRAINTS:,} constraints")

    def _read_conditions(self) -> list[int]:
        names, trial = list(self._places), Tape(len(self._places), holds_if_inactive=False)
        found: dict[str, Condition] = {}
        needs: dict[str, list[str]] = {}

        def read(text: str) -> Condition:
            condition = self._reader.condition(self._reader.tree(text))
            trial.add(condition, text)
            return condition

        for name in names:
            if text := self._parameters[name].when:
                self._reader.kind = f"condition of {name!r},"
                found[name] = self._reader.explained(text, read)
                needs[name] = [names[j] for j in trial.variables[-1]]
        try:
            order = [n for n in graphlib.TopologicalSorter(needs).static_order() if n in found]
        except graphlib.CycleError as error:
            cycle = " and ".join(map(repr, dict.fromkeys(error.args[1])))
            raise ValueError(f"when= goes round in a circle, through {cycle}") from None
        for name in order:
            self.conditions.add(found[name], self._parameters[name].when)
        return [self._places[name] for name in order]

    def _read_constraint(self, text: str) -> None:
        for test in self._reader.conjuncts(self._reader.tree(text)):
            is_planned = False
            if isinstance(test, Comparand) and test.operator != "!=":
                with contextlib.suppress(NotLinearError):
                    self.comparisons += self._linear(test, text)
                    continue
                with contextlib.suppress(NotLinearError):
                    self.log_rows.append(self._log_row(test))
                    is_planned = True
                with contextlib.suppress(NotLinearError):
                    self.multiples.append(self._multiple(test, text))
            self.rules.add_constraint(self._reader.as_condition(test), text, is_planned)

    def _linear(self, test: Comparand, text: str) -> list[Comparison]:
        difference = ast.BinOp(test.left, ast.Sub(), test.right)
        try:
            pieces = [self._reader.read(difference)]
        except NotLinearError:
            if test.operator == "==" or len([*ast.walk(difference)]) > MOST_NODES:
                raise
            pieces = self._pieces(difference, Fraction(1))
        found = []
        for terms in pieces:
            weights = {name: weight for name, weight in terms.items() if name and weight}
            found.append(Comparison(weights, test.operator, -terms[None], text))
            self._check_conditions(weights)
            has_logs = any(self._parameters[name].log for name in weights)
            if has_logs and len(weights) > 1 and not self._is_ratio(found[-1]):
                raise NotLinearError
        return found

    def _is_ratio(self, comparison: Comparison) -> bool:
        """A limit on the ratio of two values is linear in their logarithms too."""
        weights = comparison.weights
        is_pair = len(weights) == 2 and all(self._parameters[name].log for name in weights)
        return is_pair and not comparison.limit and math.prod(weights.values()) < 0

    def _check_conditions(self, names: Iterable[str]) -> None:
        """In the polytope, an inactive parameter's unseen value would restrict the active ones."""
        if len({self._parameters[name].when for name in names}) > 1:
            raise NotLinearError

    def _pieces(self, node: ast.expr, factor: Fraction) -> list[Sum]:
        """Linear sums whose maximum is `factor` times the node."""
        with contextlib.suppress(NotLinearError):
            return [scaled(self._reader.read(node), factor)]
        pieces: list[Sum] = []
        match node:
            case ast.BinOp(op=ast.Add() | ast.Sub() as op):
                right = self._pieces(node.right, factor if type(op) is ast.Add else -factor)
                pieces = [
                    added(dict(a), b, 1) for a in self._pieces(node.left, factor) for b in right
                ]
            case ast.UnaryOp(op=ast.USub()):
                pieces = self._pieces(node.operand, -factor)
            case ast.BinOp(op=ast.Mult(), left=ast.Constant()):
                pieces = self._pieces(node.right, factor * self._reader.read(node.left)[None])
            case ast.Call(func=ast.Name(id="abs"), args=[inner], keywords=[]) if factor > 0:
                pieces = self._pieces(inner, factor) + self._pieces(inner, -factor)
            case ast.Call(func=ast.Name(id="max" | "min" as name), args=[_, _, *_], keywords=[]):
                if (factor > 0) == (name == "max"):
                    pieces = [piece for each in node.args for piece in self._pieces(each, factor)]
        if not 0 < len(pieces) <= MOST_PIECES:
            raise NotLinearError
        return pieces

    def _multiple(self, test: Comparand, text: str) -> Multiple:
        for one, other in (test.left, test.right), (test.right, test.left):
            if test.operator == "==" and isinstance(one, ast.BinOp) and type(one.op) is ast.Mod:
                terms, modulus, rest = map(self._reader.read, (one.left, one.right, other))
                name = next(filter(None, terms), "")
                is_bare = terms == {None: 0, name: 1} and len(modulus) == len(rest) == 1
                if is_bare and 0 <= rest[None] < modulus[None]:
                    return Multiple(name, modulus[None], rest[None], text)
        raise NotLinearError

    def _log_row(self, test: Comparand) -> LogRow:
        terms = self._logarithm(ast.BinOp(test.left, ast.Div(), test.right))
        exponents = {name: exponent for name, exponent in terms.items() if name and exponent}
        if not exponents or not all(abs(each) < 1e6 for each in terms.values()):
            raise NotLinearError
        self._check_conditions(exponents)
        return LogRow(exponents, test.operator == "==", -terms.get(None, 0))

    def _logarithm(self, node: ast.expr) -> dict[str | None, float]:
        """Of a product of powers of log-scale parameters, as their exponents and a constant."""
        total: dict[str | None, float] = {}
        factors = [(node, 1.0)]
        while factors:
            node, exponent = factors.pop()
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div):
                sign = 1 if isinstance(node.op, ast.Mult) else -1
                factors += [(node.left, exponent), (node.right, sign * exponent)]
            elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
                if len(power := self._reader.read(node.right)) > 1:
                    raise NotLinearError
                factors.append((node.left, exponent * float(power[None])))
            else:
                name, size = self._factor(self._reader.read(node))
                total[None] = total.get(None, 0) + exponent * math.log(size)
                if name:
                    total[name] = total.get(name, 0) + exponent
        return total

    def _factor(self, terms: Sum) -> tuple[str | None, Fraction]:
        """A positive number, or a positive multiple of one log-scale parameter."""
        factors = [(name, size) for name, size in terms.items() if size]
        if len(factors) != 1 or factors[0][1] < 0:
            raise NotLinearError
        each: Parameter | None = self._parameters.get(factors[0][0] or "")
        if factors[0][0] and not (isinstance(each, Range) and each.log):
            raise NotLinearError
        return factors[0]
