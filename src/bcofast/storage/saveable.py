"""Turns objects into trees for `archive`, and back.

A class takes part through two methods: `_to_tree()` gives a dict of JSON values and arrays, and the
classmethod `_from_tree(tree, given)` rebuilds the object. It must trust nothing in that tree, and
may raise any ordinary error, which `load` reports. Objects nest through `to_tree` and `from_tree`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from bcofast.core.checks import Floats, frozen
from bcofast.storage.archive import Tree, write
from bcofast.storage.files import FilePath


class Given:
    """The arguments of `load`: objects that hold code, and so are not in the file."""

    def __init__(self, **objects: Any) -> None:
        self.unused = {name: value for name, value in objects.items() if value is not None}

    def take(self, argument: str, kind: str) -> Any:
        if argument not in self.unused:
            raise ValueError(
                f"its {argument} is a {kind}, whose code a file cannot hold; "
                f"pass the same one as load(path, {argument}=...)"
            )
        return self.unused.pop(argument)


class Saveable(ABC):
    """What `load` can return, other than a learner."""

    def save(self, path: FilePath) -> None:
        """Write a file from which `bcofast.load` continues exactly. The write is atomic.

        Parameters
        ----------
        path : str or path-like
        """
        write(path, to_tree(self))

    @abstractmethod
    def _to_tree(self) -> Tree: ...

    @classmethod
    @abstractmethod
    def _from_tree(cls, tree: Tree, given: Given) -> Self: ...


def to_tree(thing: Any, stand_in: type | None = None) -> Tree:
    """The object's tree, with its `kind`. A user's own class is saved as `stand_in` would be."""
    kind: Any = type(thing) if _is_built_in(type(thing)) else stand_in
    if kind is None:
        raise TypeError(
            f"cannot save a {type(thing).__name__}: a file holds no code, so it cannot bring back "
            "your own subclass; use pickle"
        )
    return {"kind": kind.__name__, **kind._to_tree(thing)}


def from_tree[T](tree: Tree, given: Given, *bases: type[T]) -> T:
    """Rebuild an object, which must be of one of these classes or of a built-in subclass."""
    name = tree["kind"]
    for kind in _family(*bases):
        if kind.__name__ == name and _is_built_in(kind):
            thing: T = kind._from_tree(tree, given)
            return thing
    raise ValueError(f"it holds a {name!r:.60}, which this release does not know in that place")


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("bcofast.")


def _family(*kinds: type) -> Iterator[Any]:
    for kind in kinds:
        yield kind
        yield from _family(*type.__subclasses__(kind))


def saved_array(tree: Tree, name: str, *shape: int | None, infinite: bool = False) -> Floats:
    """A read-only float64 array of this shape, in which None allows any length."""
    array = tree[name]
    if not (
        isinstance(array, np.ndarray)
        and array.dtype == np.float64
        and array.ndim == len(shape)
        and all(wanted in (None, n) for wanted, n in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"the saved {name!r} has the wrong type or shape")
    if (np.isnan(array) if infinite else ~np.isfinite(array)).any():
        raise ValueError(f"the saved {name!r} is not finite")
    return frozen(array)


def saved_size(tree: Tree, name: str) -> float:
    """A finite number that is not negative."""
    size = tree[name]
    if not isinstance(size, int | float) or not 0 <= size < np.inf:
        raise ValueError(f"the saved {name!r} is not a size")
    return float(size)


def array_bytes(tree: Any) -> int:
    if isinstance(tree, dict):
        return sum(map(array_bytes, tree.values()))
    return tree.nbytes if isinstance(tree, np.ndarray) else 0
