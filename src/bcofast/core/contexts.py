"""Turns contexts into numbers. Labelled data is read by label, and pandas is never imported."""

import datetime
import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bcofast.core.checks import Floats, is_masked, real_array

type Labels = tuple[str, ...]

PLAIN_NUMBERS = {float, int, bool, np.float64}
SECOND, EPOCH = np.timedelta64(1, "s"), np.datetime64(0, "s")


def to_numbers(
    data: Any, size: int, labels: Labels | None, is_raw: bool, may_be_flat: bool = False
) -> tuple[Floats, Labels | None]:
    """One context or a row for each, with NaN for what is missing, and the labels from now on.

    `size` and `labels` are the learner's, and `is_raw` says that it takes dates. With `may_be_flat`
    a Series may be a single feature's column. The caller checks the shape and the sizes.
    """
    if isinstance(data, list | tuple) and {*map(type, data)} <= {float}:
        return np.array(data), labels
    keys = keys_of(data)
    if keys is None or (may_be_flat and size == 1 and _is_column(data, labels)):
        return _by_position(data, size, labels, is_raw)
    places = {_label(key): place for place, key in enumerate(keys)}
    if len(places) < len(keys):
        [(twice, _)] = Counter(map(_label, keys)).most_common(1)
        raise ValueError(f"the context has the label {twice!r} more than once")
    if labels is None:
        labels = tuple(places)
        if len(labels) != size:
            raise ValueError(
                f"the first labelled context must have {size} columns, "
                f"not {len(labels)}: {list(labels)!s:.200}"
            )
    if absent := [label for label in labels if label not in places]:
        raise ValueError(f"the context lacks {', '.join(map(repr, absent)):.200}")
    order = [places[label] for label in labels]
    if is_series(data):
        return _by_position(np.asarray(data)[order], size, labels, is_raw)
    values = [data[keys[place]] for place in order]
    if {*map(type, values)} <= {float}:
        return np.array(values), labels
    columns = [_numbers(value, column_name(i, labels), is_raw) for i, value in enumerate(values)]
    for i, column in enumerate(columns):
        if column.shape != columns[0].shape:
            raise ValueError(
                f"{column_name(i, labels)} has shape {column.shape}, "
                f"but {labels[0]!r} has {columns[0].shape}"
            )
    return np.stack(columns, axis=-1), labels


def keys_of(data: Any) -> list[Any] | None:
    """The keys of labelled data, and None for any other."""
    if isinstance(data, Mapping):
        return list(data)
    if isinstance(data, np.ndarray | np.void):
        return list(data.dtype.names) if data.dtype.names else None
    axis = data.index if is_series(data) else getattr(data, "columns", None)
    # Numbers and dates say where a value came from, as in a window of a series, not what it is.
    keys = [] if axis is None else list(axis)
    return keys if any(map(_is_name, keys)) else None


def is_series(data: Any) -> bool:
    return hasattr(data, "iloc") and data.ndim == 1


def column_name(index: int, labels: Labels | None) -> str:
    return f"column {labels[index] if labels and index < len(labels) else index!r} of the context"


def checked_labels(saved: Any, size: int) -> Labels | None:
    if saved is None:
        return None
    are_text = isinstance(saved, list | tuple) and all(isinstance(each, str) for each in saved)
    if not (are_text and len(saved) == len(set(saved)) == size > 0):
        raise ValueError("the saved labels do not fit this learner")
    return tuple(saved)


def _is_name(key: Any) -> bool:
    return all(isinstance(part, str) for part in (key if isinstance(key, tuple) else [key]))


def _label(key: Any) -> str:
    return str(tuple(map(str, key)) if isinstance(key, tuple) else key)


def _is_column(data: Any, labels: Labels | None) -> bool:
    return is_series(data) and (len(data) != 1 if labels is None else (data.name,) == labels)


def _is_list(data: Any) -> bool:
    return isinstance(data, Sequence) and not isinstance(data, str | bytes)


def _is_row(data: Any) -> bool:
    return _is_list(data) or getattr(data, "ndim", 0) > 0 or keys_of(data) is not None


def _by_position(
    data: Any, size: int, labels: Labels | None, is_raw: bool
) -> tuple[Floats, Labels | None]:
    if _is_list(data) and len(data) and _is_row(data[0]):
        return _stacked(data, size, labels, is_raw)
    array = _array(data)
    if array.dtype.kind in "biuf":
        return real_array(array, "the context"), labels
    width = array.shape[-1] if array.ndim and size > 1 else 1
    rows = array.reshape(array.size // max(width, 1), width)
    numbers = np.empty(rows.shape)
    for i in range(width):
        numbers[:, i] = _numbers(rows[:, i], column_name(i, labels), is_raw)
    return numbers.reshape(array.shape), labels


def _stacked(
    data: Sequence[Any], size: int, labels: Labels | None, is_raw: bool
) -> tuple[Floats, Labels | None]:
    rows: Any = data
    are_lists = {*map(type, data)} <= {list, tuple}
    if not (are_lists and {*map(type, itertools.chain.from_iterable(data))} <= PLAIN_NUMBERS):
        rows = []
        for each in data:
            row, labels = to_numbers(each, size, labels, is_raw)
            rows.append(row)
    if len({len(row) if are_lists else row.shape for row in rows}) > 1:
        raise ValueError(f"the contexts differ in length; each must have {size} entries")
    return _by_position(np.asarray(rows), size, labels, is_raw)


def _array(data: Any) -> NDArray[Any]:
    """NumPy would give a mixed list one type, and so turn its numbers into text."""
    if _is_list(data) and not {*map(type, data)} <= PLAIN_NUMBERS:
        return np.fromiter(data, object, len(data))
    return data if is_masked(data) else np.asarray(data)


def _numbers(values: Any, column: str, is_raw: bool) -> Floats:
    """One column, or one entry of it."""
    array = _array(values)
    if array.dtype.kind in "biuf":
        return real_array(array, column)
    if is_masked(array):
        numbers, shown = np.full(array.shape, np.nan), ~np.ma.getmaskarray(array)
        numbers[shown] = _numbers(np.asarray(array)[shown], column, is_raw)
        return numbers
    if array.dtype.kind in "mM" and is_raw:
        return np.asarray(_seconds(array))
    return np.array([_number(value, column, is_raw) for value in array.flat]).reshape(array.shape)


def _number(value: Any, column: str, is_raw: bool) -> float:
    if value is None or type(value).__name__ == "NAType" or is_masked(value):
        return math.nan
    if isinstance(value, str | bytes):
        text = value.item() if isinstance(value, np.generic) else value
        advice = "; for categories use Tuner, which takes them" if is_raw else ""
        raise ValueError(f"{column} holds text, {text!r:.40}, and not a number{advice}")
    if isinstance(value, datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64):
        if not is_raw:
            raise ValueError(f"{column} holds a date or a duration, {value}; turn it into a number")
        return float(_seconds(_numpy_time(value)))
    try:
        if np.ndim(value) or np.iscomplexobj(value):
            raise TypeError
        return float(value)
    except OverflowError:
        raise ValueError(f"{column} holds a number beyond the limit of 1e+100") from None
    except TypeError, ValueError:
        raise ValueError(f"{column} holds {value!r:.40}, and not a real number") from None


def _numpy_time(value: Any) -> Any:
    if hasattr(value, "to_numpy"):  # pandas, whose nanoseconds NumPy would drop
        return value.to_numpy()
    if isinstance(value, datetime.datetime) and value.utcoffset() is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    is_span = isinstance(value, datetime.timedelta | np.timedelta64)
    return np.timedelta64(value) if is_span else np.datetime64(value)


def _seconds(times: Any) -> Any:
    """Whole seconds are taken apart from the rest, so that the unit cannot change the rounding."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    since = whole - EPOCH if times.dtype.kind == "M" else whole
    return since / SECOND + (times.astype(np.result_type(times, whole)) - whole) / SECOND
