"""Conditions, and how they are written down as the steps that `Formulas` evaluates."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bcofast.tuning._formulas import Op

#: The most numbers, names and operators in all the nonlinear constraints, or in all conditions.
MAX_STEPS = 20_000
#: An equality of reals may miss by this share of the largest number in it.
EQUALITY_TOLERANCE = 1e-13
STEPPED = (Op.MODULO, Op.REMAINDER, Op.FLOOR_DIVIDE)


class Variable(NamedTuple):
    """A parameter's value. If it is a list, the `table` has a number for each of its entries."""

    place: int
    is_whole: bool
    is_choice: bool = False
    is_conditional: bool = False
    table: Sequence[float] = ()


#: Arithmetic in postfix order. `Op.ABSOLUTE` takes one operand, and the other operators two.
type Expression = list[float | Variable | Op]


class Relation(NamedTuple):
    """`operator` is one of <, <=, == and !=."""

    left: Expression
    operator: str
    right: Expression

    def items(self) -> Iterator[float | Variable | Op]:
        yield from self.left
        yield from self.right


class Junction(NamedTuple):
    """Either all of the parts hold, or any. There are no negations: each part has its own."""

    is_all: bool
    parts: Sequence[Condition]


type Condition = Relation | Junction


class Tape:
    """Formulas on `size` variables. A comparison with an inactive one `holds_if_inactive`, or not.

    For each formula it has the `texts` that it came from, its `variables`, and whether it is one
    side of an equality.
    """

    def __init__(self, size: int, holds_if_inactive: bool) -> None:
        self.size, self._inactive = size, -math.inf if holds_if_inactive else math.inf
        self.steps: list[tuple[Op, int, int, float]] = []
        self.starts = [0]
        self.tables: list[float] = []
        self.texts: list[str] = []
        self.variables: list[list[int]] = []
        self.is_equality: list[bool] = []

    def add(self, condition: Condition, text: str) -> None:
        self._write(condition)
        self._finish(text, is_equality=False)

    def add_constraint(self, condition: Condition, text: str, is_planned: bool) -> None:
        """An equality becomes two formulas. One that `is_planned` is in the polytope already."""
        if isinstance(condition, Junction):
            self.add(condition, text)
            return
        is_equality = condition.operator == "=="
        for side in [condition, _swapped(condition)][: 1 + is_equality]:
            self._compare(side, is_planned)
            self._finish(text, is_equality)

    def _finish(self, text: str, is_equality: bool) -> None:
        own = self.steps[self.starts[-1] :]
        self.variables.append(sorted({j for op, j, _, _ in own if op in (Op.VARIABLE, Op.LOOKUP)}))
        self.starts.append(len(self.steps))
        self.texts.append(text)
        self.is_equality.append(is_equality)

    def _step(self, op: Op, left: int, right: int | None = None, number: float = 0) -> int:
        if len(self.steps) == MAX_STEPS:
            raise ValueError(
                f"what is not linear may have {MAX_STEPS:,} numbers, names and operators in all"
            )
        self.steps.append((op, left, left if right is None else right, number))
        return len(self.steps) - 1

    def _write(self, condition: Condition) -> int:
        if isinstance(condition, Relation):
            if condition.operator != "==":
                return self._compare(condition, is_jagged=False)
            # Beside other options, a test of a whole number is a switch, and no surface to follow.
            sides = condition, _swapped(condition)
            return self._step(Op.MOST, *[self._compare(s, _is_whole(condition)) for s in sides])
        if not condition.parts:
            return self._step(Op.CONSTANT, 0, number=math.inf * (-1 if condition.is_all else 1))
        last = self._write(condition.parts[0])
        for part in condition.parts[1:]:
            last = self._step(Op.MOST if condition.is_all else Op.LEAST, last, self._write(part))
        return last

    def _compare(self, relation: Relation, is_jagged: bool) -> int:
        """Of an equality, it writes only that the left side is not the greater."""
        variables = [item for item in relation.items() if isinstance(item, Variable)]
        op = {"<": Op.BELOW, "!=": Op.UNEQUAL}.get(relation.operator, Op.AT_MOST)
        share = -1 if _is_whole(relation) else EQUALITY_TOLERANCE * (relation.operator == "==")
        last = self._step(op, self._number(relation.left), self._number(relation.right), share)
        is_stepped = any(isinstance(item, Op) and item in STEPPED for item in relation.items())
        if all(variable.is_choice for variable in variables):
            last = self._step(Op.FLAT, last)
        elif is_jagged or is_stepped or op == Op.UNEQUAL:
            last = self._step(Op.JAGGED, last)
        for place in sorted({each.place for each in variables if each.is_conditional}):
            last = self._step(Op.GUARDED, last, place, self._inactive)
        return last

    def _number(self, expression: Expression) -> int:
        stack: list[int] = []
        for item in expression:
            if isinstance(item, Op):
                right = stack.pop()
                stack.append(self._step(item, right if item == Op.ABSOLUTE else stack.pop(), right))
            elif not isinstance(item, Variable):
                stack.append(self._step(Op.CONSTANT, 0, number=item))
            elif item.table:
                last = len(item.table) - 1
                stack.append(self._step(Op.LOOKUP, item.place, len(self.tables), last))
                self.tables += item.table
            else:
                stack.append(self._step(Op.VARIABLE, item.place))
        return stack.pop()


def _swapped(relation: Relation) -> Relation:
    return Relation(relation.right, relation.operator, relation.left)


def _is_whole(relation: Relation) -> bool:
    return all(
        item.is_whole if isinstance(item, Variable) else float(item).is_integer()
        for item in relation.items()
    )
