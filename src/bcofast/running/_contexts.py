"""Feeds `run` its contexts a block at a time, so that memory stays bounded."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from bcofast.core.contexts import is_series, keys_of, to_numbers
from bcofast.core.learner import Learner, PointLearner

#: An array of another type or layout is converted this many numbers at a time.
BLOCK_NUMBERS = 2**17


def context_blocks(contexts: Any, learner: Learner, rounds: int) -> Iterator[Any]:
    """Each item is one context, or one context per row."""
    size, name = learner.context_size, type(learner).__name__
    if not size:
        if contexts is not None:
            raise TypeError(
                "contexts are for pseudo-1d learners, and for Optimizer with a context_size; "
                f"this {name} takes none"
            )
        return iter(())
    if contexts is None:
        raise TypeError(f"this {name} needs contexts: run(..., contexts=...)")
    labels = None
    if isinstance(contexts, np.ndarray) or is_series(contexts):  # a Series is one feature's column
        array = np.asanyarray(contexts)
    elif isinstance(contexts, Sequence) or keys_of(contexts) is not None:
        known, is_raw = learner.context_labels, isinstance(learner, PointLearner)
        array, labels = to_numbers(contexts, size, known, is_raw)
    elif hasattr(contexts, "__array__"):
        array = np.asarray(contexts)
    elif isinstance(contexts, Iterable):
        return iter(contexts)
    else:
        raise TypeError(f"contexts must be an array or a stream, not {type(contexts).__name__}")
    if not (array.dtype.names and array.ndim == 1):
        if array.ndim == size == 1:
            array = array[:, None]
        if array.ndim != 2 or array.shape[1] != size:
            raise ValueError(f"contexts must have shape (rounds, {size}), not {array.shape}")
    if len(array) < rounds:
        raise ValueError(f"there are {len(array):,} contexts for {rounds:,} rounds")
    is_ready = array.dtype == np.float64 and array.flags.c_contiguous and array.flags.aligned
    is_whole = is_ready and labels is None and not hasattr(array, "mask")
    step = len(array) + 1 if is_whole else BLOCK_NUMBERS // size + 1
    blocks = (array[start : start + step] for start in range(0, rounds, step))
    # The learner takes its labels from the first block that it accepts.
    return (dict(zip(labels, block.T, strict=True)) if labels else block for block in blocks)
