"""Finds out which arguments a user's function takes."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from typing import Any


def signature_of(
    function: Callable[..., Any], *, follow_wrapped: bool = True
) -> inspect.Signature | None:
    """None if there is none, as for some compiled functions."""
    try:
        # An annotation may use a name that exists only for type checking.
        return inspect.signature(
            function, follow_wrapped=follow_wrapped, annotation_format=Format.FORWARDREF
        )
    except TypeError, ValueError:
        return None


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    signature = signature_of(function)
    return {} if signature is None else signature.parameters


def takes_seed(function: Callable[..., Any], positional: int) -> bool:
    """Whether `seed=` may follow that many arguments, as far as the signature shows."""
    # A decorator may take other arguments than the function that it wraps, or pass them all on.
    signature = signature_of(function, follow_wrapped=False)
    if signature is None or any(p.kind == p.VAR_KEYWORD for p in signature.parameters.values()):
        signature = signature_of(function)
    try:
        if signature is not None:
            signature.bind_partial(*[None] * positional, seed=0)
    except TypeError:
        return False
    return True


def asks_for_seed(function: Callable[..., Any]) -> bool:
    """Whether `function(x)` leaves its seed open. One that the user has fixed is not replaced."""
    seed = parameters_of(function).get("seed")
    if seed is None or seed.kind not in (seed.POSITIONAL_OR_KEYWORD, seed.KEYWORD_ONLY):
        return False
    is_open = seed.default is seed.empty or seed.default is None
    return is_open and "seed" not in getattr(function, "keywords", ()) and takes_seed(function, 1)
