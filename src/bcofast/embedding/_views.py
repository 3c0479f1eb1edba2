"""The C struct's members as ctypes objects, which Numba can call."""

from collections.abc import Callable
from ctypes import CFUNCTYPE, c_double, c_int, c_int64, c_ssize_t, c_void_p
from typing import NamedTuple

# Numba passes a Python int as a signed integer, so that is how `state` is declared.
PROTOTYPES = {
    "ask": CFUNCTYPE(c_int64, c_ssize_t, c_void_p, c_void_p),
    "tell": CFUNCTYPE(c_int, c_ssize_t, c_int64, c_double, c_void_p),
    "cancel": CFUNCTYPE(c_int, c_ssize_t, c_int64),
    "recommend": CFUNCTYPE(c_int, c_ssize_t, c_void_p),
    "recommend_for": CFUNCTYPE(c_int, c_ssize_t, c_void_p, c_void_p),
    "seed": CFUNCTYPE(c_int64, c_ssize_t, c_int64),
}


class Views(NamedTuple):
    state: int
    dim: int
    action_size: int
    context_size: int
    gradient_size: int
    ask: Callable[..., int]
    tell: Callable[..., int]
    cancel: Callable[..., int]
    recommend: Callable[..., int]
    recommend_for: Callable[..., int]
    measured_size: int
    seeded: int
    seed: Callable[..., int]


def view_function(name: str, address: int, owner: object) -> Callable[..., int]:
    function = PROTOTYPES[name](address)
    vars(function)["owner"] = owner  # keeps the learner alive
    return function
