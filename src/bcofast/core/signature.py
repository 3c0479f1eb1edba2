"""Lets `inspect.signature` read a compiled class, whose signature is only in its docstring."""

import ast
from functools import cache
from inspect import Parameter, Signature, isfunction
from typing import Any


class SignatureFromDocstring:
    """A `__signature__` for a class and its subclasses. The defaults must be literals."""

    def __get__(self, instance: Any, owner: type) -> Signature | None:
        kind = next(each for each in owner.__mro__ if "__init__" in vars(each))
        line = (kind.__doc__ or "").partition("\n")[0]
        if isfunction(vars(kind)["__init__"]) or not line.startswith(f"{kind.__name__}("):
            return None
        return _parse(line)


@cache
def _parse(line: str) -> Signature:
    definition: Any = ast.parse(f"def {line}: ...").body[0]
    given = definition.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    return Signature(
        [
            Parameter(name.arg, how, default=ast.literal_eval(value) if value else Parameter.empty)
            for how, names, values in [
                (Parameter.POSITIONAL_OR_KEYWORD, given.args, defaults),
                (Parameter.KEYWORD_ONLY, given.kwonlyargs, given.kw_defaults),
            ]
            for name, value in zip(names, values, strict=True)
        ]
    )
