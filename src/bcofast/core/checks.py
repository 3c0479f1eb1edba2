"""Turns users' arguments into checked numbers and arrays."""

from __future__ import annotations

import importlib
import math
import numbers
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Floats = NDArray[np.float64]

if TYPE_CHECKING:
    type Seed = (
        ArrayLike | np.random.SeedSequence | np.random.BitGenerator | np.random.Generator | None
    )

#: Sets are limited to this magnitude, so that squared lengths cannot overflow.
LARGEST = 1e100
MAX_DIM = 10_000_000


def is_masked(values: object) -> bool:
    """Whether any entry is masked. Plain values do not pay for the import of `numpy.ma`."""
    is_subclass = isinstance(values, np.ndarray) and type(values) is not np.ndarray
    return is_subclass and np.ma.is_masked(values)


def real_array(values: ArrayLike, name: str) -> Floats:
    """`values` as a C-contiguous float64 array, copied only if need be. Masked entries are NaN."""
    try:
        if is_masked(values):
            values = np.ma.asarray(values, float).filled(np.nan)
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        return np.require(array, np.float64, ["C", "A"])
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None


def set_data(values: ArrayLike, name: str, *, ndim: int, infinite: bool = False) -> Floats:
    """A read-only copy of an array that describes a set. Missing leading axes are added."""
    array = np.array(real_array(values, name), ndmin=ndim)
    if array.ndim != ndim:
        raise ValueError(f"{name} must be {ndim}-dimensional, but has shape {array.shape}")
    if array.shape[-1] > MAX_DIM:
        raise ValueError(f"{name} has {array.shape[-1]:,} coordinates; the limit is {MAX_DIM:,}")
    bad = ~(abs(array) <= LARGEST)
    if infinite:
        bad &= ~np.isinf(array)
    if bad.any():
        index = np.argwhere(bad)[0]
        raise ValueError(
            f"{name}{index.tolist()} is {array[tuple(index)]}; "
            f"it must be finite, not NaN, and at most {LARGEST:g} in size"
        )
    return frozen(array)


def set_point(values: ArrayLike, name: str) -> Floats:
    point = set_data(values, name, ndim=1)
    if not len(point):
        raise ValueError(f"{name} is empty; a set needs at least one coordinate")
    return point


def frozen(array: Floats) -> Floats:
    array.flags.writeable = False
    return array


def check_order(lb: Floats, ub: Floats) -> None:
    crossed = np.flatnonzero((lb > ub) | (lb == np.inf) | (ub == -np.inf))
    if len(crossed):
        i = crossed[0]
        raise ValueError(f"the set is empty: lb > ub at coordinate {i} (lb={lb[i]}, ub={ub[i]})")


def _plain(value: float) -> float:
    """A narrow NumPy scalar would overflow when compared with a limit."""
    return value.item() if isinstance(value, np.generic) else value


def positive(value: float, name: str, *, or_zero: bool = False) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    value = _plain(value)
    if not (0 < value <= LARGEST or (or_zero and value == 0)):
        sign = "zero or positive" if or_zero else "positive"
        raise ValueError(f"{name} must be {sign}, and finite (at most {LARGEST:g}), not {value}")
    return float(value)


def count(value: float, name: str, *, least: int = 1, most: int = 2**62) -> int:
    """A whole number. Floats such as 1e6 pass, as that is how people write large counts."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {type(value).__name__}")
    value = _plain(value)
    if not least <= value <= most or value != math.floor(value):
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value}")
    return int(value)


def flag(value: bool, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be true or false, not {value!r}")
    return bool(value)


def generator(rng: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng must be a seed, a Generator or None: {error}") from None


def optional(module: str, extra: str) -> Any:
    """Import a library that only one of bcofast's extras installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        library = module.partition(".")[0]
        message = f"this needs {library}: pip install {library}, or the extra bcofast[{extra}]"
        raise ModuleNotFoundError(message, name=error.name) from error
