"""Feeds `run` its contexts a block at a time, so that memory stays bounded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

#: An array of another type or layout is converted this many numbers at a time.
BLOCK_NUMBERS = 2**17


def context_blocks(contexts: Any, size: int, rounds: int) -> Iterator[Any]:
    """Each item is one context, or one context per row. `size` is 0 for a learner without any."""
    if not size:
        if contexts is not None:
            raise TypeError("contexts are for pseudo-1d learners; this one takes none")
        return iter(())
    if contexts is None:
        raise TypeError("a pseudo-1d learner needs contexts: run(..., contexts=...)")
    if not (hasattr(contexts, "__array__") or isinstance(contexts, Sequence)):
        if not isinstance(contexts, Iterable):
            raise TypeError(f"contexts must be an array or a stream, not {type(contexts).__name__}")
        return iter(contexts)
    try:
        array = np.asarray(contexts)
    except ValueError:
        raise ValueError(f"the contexts differ in length; each must have {size} entries") from None
    if array.ndim == size == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] != size:
        raise ValueError(f"contexts must have shape (rounds, {size}), not {array.shape}")
    if len(array) < rounds:
        raise ValueError(f"there are {len(array):,} contexts for {rounds:,} rounds")
    is_ready = array.dtype == np.float64 and array.flags.c_contiguous and array.flags.aligned
    step = len(array) + 1 if is_ready else BLOCK_NUMBERS // size + 1
    return (array[start : start + step] for start in range(0, rounds, step))
