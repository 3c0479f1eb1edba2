"""Reads a context by name, and lays it out as the row of numbers that the learner takes.

A value *as read* is a float for a number, a str or a bool for a category, or None if it is missing.
"""

cimport cython
from libc.math cimport NAN, fabs, isnan

from bcofast.core.arrays cimport address, copy_vector

import datetime
import decimal
import enum
import numbers

import numpy as np

from bcofast.adaptive.optimizer import MOST_FEATURES
from bcofast.core.checks import LARGEST, is_masked

#: A feature's first categories get a column at once. Later ones may be ids, and must recur first.
PROMPT_CATEGORIES = 8
#: The most columns of one feature, and the most categories of it that wait to recur.
MOST_CATEGORIES = 100

EPOCH = datetime.datetime(1970, 1, 1)
UTC_EPOCH = EPOCH.replace(tzinfo=datetime.UTC)
SECOND = np.timedelta64(1, "s")
cdef double largest = LARGEST


def checked_names(names):
    if names is None:
        return ()
    if isinstance(names, str) or not hasattr(names, "__iter__"):
        names = [names]
    checked = {}
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"context lists names, which must be strings, not {name!r:.60}")
        if name in checked:
            raise ValueError(f"the context names {name!r} twice")
        if len(checked) == MOST_FEATURES:
            raise ValueError(f"the context has too many names; the limit is {MOST_FEATURES:,}")
        checked[str.__str__(name)] = None
    # A set's order differs from one process to the next.
    return tuple(sorted(checked) if isinstance(names, (set, frozenset)) else checked)


def read_context(tuple names, context):
    """The named values as read, in a dict that has the order of `names`."""
    if not names:
        raise TypeError("this tuner takes no context; name one with Tuner(..., context=[...])")
    keys = context
    if type(context) is not dict:
        if hasattr(type(context), "_asdict"):
            context = context._asdict()
        if not hasattr(context, "keys"):
            found = "none was given" if context is None else f"not {type(context).__name__}"
            raise TypeError(f"this tuner needs a context, a mapping or a pandas row with "
                            f"{list(names)!r:.200}; {found}")
        keys = context.keys()
    cdef dict values = {}
    for name in names:
        if name not in keys:
            raise ValueError(f"the context lacks {name!r}; give None for a missing value")
        values[name] = read_value(context[name], name)
    return values


def saved_values(tuple names, values):
    """One context's values from a file, which must be just as they were read."""
    if type(values) is not list or len(values) != len(names):
        raise ValueError("a saved context does not fit the context's names")
    return tuple([read_value(value, name) for name, value in zip(names, values)])


cdef object read_value(object value, str name):
    cdef double number
    if value is None or type(value) is str or type(value) is bool:
        return value
    try:
        if not (isinstance(value, float) or type(value) is int) or isinstance(value, enum.Enum):
            value = plain_value(value)
            if type(value) is not float:
                return value
        number = value
    except OverflowError:
        raise ValueError(f"the context's {name!r} is out of range") from None
    except TypeError:
        raise TypeError(f"the context's {name!r} must be a number, a time, a string, a boolean or "
                        f"None, not {value!r:.60}") from None
    if fabs(number) > largest:
        raise ValueError(f"the context's {name!r} is {number}; "
                         f"it must be finite, and at most {LARGEST:g} in size")
    return None if isnan(number) else number


cdef object plain_value(object value):
    """The rarer kinds of value. pandas' own are recognised without importing it."""
    if isinstance(value, enum.Enum):
        return str.__str__(value.value if isinstance(value.value, str) else value.name or "")
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, np.datetime64):
        value = value - np.datetime64(0, "s")
    if isinstance(value, np.timedelta64):  # before the numbers, as NumPy counts it among them
        return float(value / SECOND)
    if isinstance(value, decimal.Decimal):
        return None if value.is_nan() else float(value)
    if isinstance(value, (np.integer, np.floating, numbers.Real)):
        return float(value)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.datetime):
        # `timestamp()` would put a naive time in the machine's zone.
        value = value - (EPOCH if value.utcoffset() is None else UTC_EPOCH)
    elif isinstance(value, datetime.date):
        value = value - EPOCH.date()
    if isinstance(value, datetime.timedelta):
        return float(value.total_seconds())
    if isinstance(value, np.ndarray) and not value.ndim and value.dtype != object:
        return None if is_masked(value) else plain_value(value[()])
    raise TypeError


@cython.final
cdef class Columns:
    """What each number of the learner's context stands for.

    A column's owner is (name, category), or (name, None) for the feature's number, or None while it
    is spare. Column i is kept for the first value of feature i, so that no feature goes without.
    Such a column is expected to become a number's, and is missing until then. The other spare ones
    are expected to become a category's, and are 0. Owners never change: `including` makes a copy.
    """

    cdef readonly tuple names
    cdef readonly object blank  # the row of a context in which every value is missing
    cdef list owners
    cdef dict places  # for each name, the column of each of its categories, and of None
    cdef dict waiting  # for each name, the latest categories that have no column, oldest first

    def __init__(self, tuple names, list owners=None, dict waiting=None):
        self.names, self.owners = names, [None] * len(names) if owners is None else owners
        self.waiting = {name: {} for name in names} if waiting is None else waiting
        self.places, self.blank = {name: {} for name in names}, np.zeros(len(self.owners))
        for column, owner in enumerate(self.owners):
            if owner is not None:
                self.places[owner[0]][owner[1]] = column
            if (column < len(names)) if owner is None else (owner[1] is None):
                self.blank[column] = NAN

    def encode(self, dict context):
        """The row, and the owners that it has no column for."""
        row = copy_vector(<double *>address(self.blank), len(self.owners))
        cdef double *cells = <double *>address(row)
        cdef list unplaced = []
        for name, value in context.items():
            if value is not None:
                category = None if type(value) is float else value
                column = (<dict>self.places[name]).get(category)
                if column is None:
                    unplaced.append((name, category))
                else:
                    cells[<Py_ssize_t>column] = value if category is None else 1.0
        return row, unplaced

    def including(self, list unplaced):
        """These columns, or a copy with one for each of those owners that has earned it."""
        cdef Py_ssize_t features = len(self.names), column
        earned = [owner for owner in unplaced if self.has_earned(owner[0], owner[1])]
        if not earned:
            return self
        owners = self.owners.copy()
        for owner in earned:
            column = self.names.index(owner[0])
            if owners[column] is not None:
                if None not in owners[features:]:
                    more = max(2, len(owners) - features)
                    owners += [None] * min(more, MOST_FEATURES - len(owners))
                if None not in owners[features:]:
                    continue
                column = owners.index(None, features)
            owners[column] = owner
        return Columns(self.names, owners, self.waiting)

    cdef bint has_earned(self, str name, object category) except -1:
        cdef Py_ssize_t count = len(self.places[name])
        if count and len(self.owners) == MOST_FEATURES and (
            len(self.names) == MOST_FEATURES or self.owners[MOST_FEATURES - 1] is not None
        ):
            return False
        return category is None or count < PROMPT_CATEGORIES or (
            count < MOST_CATEGORIES and category in self.waiting[name]
        )

    def remember(self, list unplaced):
        """Note categories that have no column, so that they get one if they recur."""
        cdef dict waiting
        for name, category in unplaced:
            if category is not None:
                waiting = self.waiting[name]
                waiting[category] = None
                if len(waiting) > MOST_CATEGORIES:
                    del waiting[next(iter(waiting))]

    def changes_from(self, Columns older):
        """The columns that are new, or in which the rows that `older` encoded are now wrong."""
        is_changed = np.ones(len(self.owners), bool)
        kept = len(older.owners)
        is_changed[:kept] = np.isnan(self.blank[:kept]) != np.isnan(older.blank)
        return np.flatnonzero(is_changed)

    def to_tree(self):
        return {"names": list(self.names), "owners": self.owners.copy(),
                "waiting": [list(each) for each in self.waiting.values()]}

    @staticmethod
    def from_tree(tree):
        names = checked_names(tree["names"])
        owners = [None if owner is None else tuple(owner) for owner in tree["owners"]]
        waiting = {name: dict.fromkeys(each)
                   for name, each in zip(names, tree["waiting"], strict=True)}
        taken = [owner for owner in owners if owner is not None]
        if not (
            0 < len(names) <= len(owners) <= MOST_FEATURES and len(set(taken)) == len(taken)
            and all([name in waiting and type(category) in (str, bool, type(None))
                     for name, category in taken])
            and all([owner is None or owner[0] == name for name, owner in zip(names, owners)])
            and all([len(each) <= MOST_CATEGORIES and {*map(type, each)} <= {str, bool}
                     for each in waiting.values()])
        ):
            raise ValueError("the saved columns of the context are malformed")
        return Columns(names, owners, waiting)
