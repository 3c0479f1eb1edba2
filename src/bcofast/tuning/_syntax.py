"""Reads any constraint, or a parameter's condition. The text is parsed, and never evaluated."""

import ast
import math
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from bcofast.tuning._formulas import Op
from bcofast.tuning._tape import Condition, Expression, Junction, Relation, Variable
from bcofast.tuning._text import SYMBOLS, NotLinearError, Reader, Sum, checked_size
from bcofast.tuning.parameters import Choice, Integer, Listed, Ordered, Range, fraction

OPERATORS = {
    ast.Add: Op.ADD,
    ast.Sub: Op.SUBTRACT,
    ast.Mult: Op.MULTIPLY,
    ast.Div: Op.DIVIDE,
    ast.FloorDiv: Op.FLOOR_DIVIDE,
    ast.Mod: Op.MODULO,
    ast.Pow: Op.POWER,
}
FUNCTIONS = {"abs": Op.ABSOLUTE, "min": Op.LEAST, "max": Op.MOST}
COMPARISONS = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Is: "==",
    ast.IsNot: "!=",
}
OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
KEYWORDS = ("and", "or", "not", "in", "is", "if", "else")
#: A spec's author may write them as TOML does.
LITERALS = {"True": True, "False": False, "None": None, "true": True, "false": False}
QUOTED = r"'[^']*'|\"[^\"]*\"|\u2018[^\u2019]*\u2019|\u201c[^\u201d]*\u201d"
MISTAKES = {
    "^": "write a power with **",
    "&": "write and, not &; for powers of two, list them in an Ordered",
    "|": "write or, not |",
}


class Comparand:
    """What is read of one comparison, before it is known whether that is linear."""

    def __init__(self, left: ast.expr, operator: str, right: ast.expr) -> None:
        if operator[0] == ">":
            left, operator, right = right, operator.replace(">", "<"), left
        self.left, self.operator, self.right = left, operator, right


class LogicReader(Reader):
    """`places` has each tuned parameter's index among the variables."""

    FORM = (
        "it must compare, as in a + b <= 10 or policy == 'lru', or join such tests with and or or"
    )

    def __init__(self, parameters: Mapping[str, Any], places: Mapping[str, int]) -> None:
        super().__init__(parameters)
        self.places = places
        self.literals: dict[str, Any] = {}

    def source(self, text: str) -> str:
        self.literals.clear()

        def quoted(match: re.Match[str]) -> str:
            if match["quoted"]:
                return f" {self._literal(match[0][1:-1])} "
            if match["function"] or (match[0] in KEYWORDS and match[0] not in self.parameters):
                return match[0]
            if match[0] in LITERALS and match[0] not in self.parameters:
                return self._literal(LITERALS[match[0]])
            return self.stand_in(match)

        names = rf"(?P<function>(?:abs|min|max)(?=\s*\())|{self.name_pattern(text)}"
        source = re.sub(rf"(?P<quoted>{QUOTED})|(?<![\w.])(?:{names})(?![\w.])", quoted, text)
        for symbol, advice in MISTAKES.items():
            if symbol in source:
                raise ValueError(advice)
        return source.translate(SYMBOLS)

    def _literal(self, value: Any) -> str:
        key = f"q{len(self.literals)}"
        self.literals[key] = value
        return key

    def read_term(self, node: ast.expr) -> Sum:
        if isinstance(node, ast.Name):
            name, each = self._named(node)
            if not name or isinstance(each, Ordered):
                raise NotLinearError
        return super().read_term(node)

    def conjuncts(self, node: ast.expr, holds: bool = True) -> Iterator[Comparand | Condition]:
        """The tests that must all pass for `node` to be as true as `holds` is."""
        match node:
            case ast.UnaryOp(op=ast.Not()):
                yield from self.conjuncts(node.operand, not holds)
            case ast.BoolOp(op=op) if isinstance(op, ast.And) == holds:
                for value in node.values:
                    yield from self.conjuncts(value, holds)
            case ast.BoolOp():
                yield Junction(False, [self.condition(value, holds) for value in node.values])
            case ast.Compare():
                pairs = zip(pairwise([node.left, *node.comparators]), node.ops, strict=True)
                tests = [self._test(left, op, right, holds) for (left, right), op in pairs]
                if holds or len(tests) == 1:
                    yield from tests
                else:
                    yield Junction(False, [*map(self.as_condition, tests)])
            case ast.Name() if self._is_switch(node):
                zero = ast.Name(self._literal(False)) if self._is_symbol(node) else ast.Constant(0)
                yield self._test(node, ast.NotEq(), zero, holds)
            case _:
                self.expression(node)  # which may find a more particular fault
                raise ValueError(self.FORM)

    def condition(self, node: ast.expr, holds: bool = True) -> Condition:
        parts = [*map(self.as_condition, self.conjuncts(node, holds))]
        return parts[0] if len(parts) == 1 else Junction(True, parts)

    def as_condition(self, test: Comparand | Condition) -> Condition:
        if not isinstance(test, Comparand):
            return test
        left, right = self.expression(test.left), self.expression(test.right)
        for one, other in (left, right), (right, left):
            if test.operator == "==" and one[-1] is Op.MODULO and other == [0]:
                one[-1] = Op.REMAINDER
        return Relation(left, test.operator, right)

    def _test(
        self, left: ast.expr, op: ast.cmpop, right: ast.expr, holds: bool
    ) -> Comparand | Condition:
        if isinstance(op, ast.In | ast.NotIn):
            if not isinstance(right, ast.List | ast.Tuple | ast.Set):
                raise ValueError("in must be followed by a list, as in policy in ['lru', 'lfu']")
            holds = holds == isinstance(op, ast.In)
            tests = [self._test(left, ast.Eq(), each, holds) for each in right.elts]
            return Junction(not holds, [*map(self.as_condition, tests)])
        if type(op) not in COMPARISONS:
            raise ValueError(self.FORM)
        operator = COMPARISONS[type(op)]
        test = Comparand(left, operator if holds else OPPOSITES[operator], right)
        return self._of_symbols(test) if self._is_symbol(left) or self._is_symbol(right) else test

    def _named(self, node: ast.expr) -> tuple[str, Any]:
        """The name, and the parameter or the fixed value. The name is empty for a literal."""
        if not isinstance(node, ast.Name):
            return "", node
        if node.id in self.literals:
            return "", self.literals[node.id]
        name = self.names.get(node.id, node.id)
        if name not in self.parameters:
            lists = [each.values for each in self.parameters.values() if isinstance(each, Listed)]
            if any(name in values for values in lists):
                raise ValueError(f"{name} is a value and not a parameter, so write {name!r}")
            self.read_name(name)  # which says so
        return name, self.parameters[name]

    def _is_symbol(self, node: ast.expr) -> bool:
        """Whether it has values that are tested, and not computed with."""
        name, each = self._named(node)
        if isinstance(each, Ordered):
            return not each._is_numeric
        is_number = isinstance(each, int | float) and bool(name)
        return not (is_number or isinstance(each, Range | ast.expr))

    def _is_switch(self, node: ast.Name) -> bool:
        each = self._named(node)[1]
        if isinstance(each, Listed):
            return all(type(x) in (bool, int) and x in (0, 1) for x in each.values)
        return type(each) is bool or (isinstance(each, Integer) and 0 <= each.low <= each.high <= 1)

    def _of_symbols(self, test: Comparand) -> Condition:
        """A list stands for its index, and another value for the index that it has there."""
        sides = [self._named(test.left), self._named(test.right)]
        for i, (name, each) in enumerate(sides):
            if isinstance(each, Range | ast.expr):
                number = self._constant((test.left, test.right)[i])
                if number is None:
                    self.expression((test.right, test.left)[i])  # which says what it is
                sides[i] = name, number
        lists = [(name, each) for name, each in sides if isinstance(each, Listed)]
        if test.operator[0] == "<" and not (lists and isinstance(lists[0][1], Ordered)):
            self.expression(test.left), self.expression(test.right)
        if not lists:
            return Junction((sides[0][1] == sides[1][1]) == (test.operator == "=="), [])
        first, listed = lists[0]
        if test.operator[0] == "<" and any(each.values != listed.values for _, each in lists):
            raise ValueError(f"{first!r} and {lists[1][0]!r} have no order in common")
        expressions: list[Expression] = []
        for name, each in sides:
            if isinstance(each, Listed):
                indices = [listed._index(value) for value in each.values]
                expressions.append(
                    [self._variable(name, [-1 if i is None else i for i in indices])]
                )
            elif (index := listed._index(each)) is not None:
                expressions.append([index])
            else:
                raise ValueError(f"{each!r} is not one of {first!r}, which has {listed.values}")
        return Relation(expressions[0], test.operator, expressions[1])

    def _constant(self, node: ast.expr) -> float | None:
        try:
            terms = self.read(node)
        except NotLinearError:
            return None
        return float(terms[None]) if len(terms) == 1 else None

    def _variable(self, name: str, table: list[float]) -> Variable:
        each = self.parameters[name]
        is_whole = all(float(x).is_integer() for x in table) if table else isinstance(each, Integer)
        return Variable(
            self.places[name], is_whole, isinstance(each, Choice), bool(each.when), table
        )

    def expression(self, node: ast.expr) -> Expression:
        rest: list[ast.BinOp] = []
        # A long sum is a deep tree, so it is unwound by a loop.
        while isinstance(node, ast.BinOp) and type(node.op) in OPERATORS:
            rest.append(node)
            node = node.left
        items = self._operand(node)
        for each in reversed(rest):
            items += [*self.expression(each.right), OPERATORS[type(each.op)]]
        return items

    def _operand(self, node: ast.expr) -> Expression:
        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < math.inf:
                return [float(checked_size(fraction(number)))]
            case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign, operand=operand):
                return [*self.expression(operand), 1 if type(sign) is ast.UAdd else -1, Op.MULTIPLY]
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in FUNCTIONS:
                if not args or (len(args) == 1) != (name == "abs"):
                    raise ValueError("abs takes one number, and min and max take two or more")
                items = [item for each in args for item in self.expression(each)]
                return items + [FUNCTIONS[name]] * max(len(args) - 1, 1)
            case ast.Name():
                name, each = self._named(node)
                if not name:
                    raise ValueError(f"{each!r} is not a number")
                if isinstance(each, Ordered) and not each._is_numeric:
                    raise ValueError(f"{name!r} has values that are not numbers")
                if isinstance(each, Range | Ordered):
                    return [self._variable(name, each.values if isinstance(each, Ordered) else [])]
                return [float(self.read_name(name)[None])]
            case ast.IfExp():
                raise ValueError("it may not use if; write the cases with and, or and not")
        raise ValueError(
            "a number may be made only of finite numbers, names, + - * / // % **, abs, min and max"
        )
