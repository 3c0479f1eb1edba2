"""Every public name has a NumPy-style docstring, which lists its parameters."""

import inspect
import re

import pytest

import bcofast as bco
from bcofast.core.signature import SignatureFromDocstring


def home(thing):
    return getattr(thing, "__module__", None) or ""


def lineage(kind):
    return [each for each in kind.__mro__ if home(each).startswith("bcofast.")]


def exports():
    for module in bco, bco.experiments, bco.integrations:
        yield from filter(callable, (getattr(module, name) for name in module.__all__))
    for name, thing in vars(bco.theory).items():
        if name[0] != "_" and home(thing) == "bcofast.theory":
            yield thing


def section(thing, title):
    """The names that one section of a docstring lists."""
    pattern = rf"^{title}\n-+\n(.*?)(?=^\w+\n-+$|\Z)"
    text = "".join(re.findall(pattern, inspect.getdoc(thing) or "", re.MULTILINE | re.DOTALL))
    return set(re.findall(r"\w+", " ".join(re.findall(r"^[^\s:][^:\n]*", text, re.MULTILINE))))


def parameters(thing):
    if isinstance(thing, type):
        if inspect.isabstract(thing) or not any("__init__" in vars(k) for k in lineage(thing)):
            return set()
        signature = SignatureFromDocstring().__get__(None, thing)
        if signature is None and not inspect.isfunction(thing.__init__):
            return set()
        names = (signature or inspect.signature(thing)).parameters
    else:
        names = inspect.signature(thing).parameters if callable(thing) else []
    return {name for name in names if name != "self" and name[0] != "_"}


def faults(thing, name):
    # Cython puts the signature first.
    if not re.sub(r"\A[\w.]+\(.*\)$", "", inspect.getdoc(thing) or "", flags=re.MULTILINE).strip():
        yield f"{name} has no docstring"
    listed = section(thing, "Parameters") | section(thing, "Attributes")
    for parameter in sorted(parameters(thing) - listed):
        yield f"{name} does not list {parameter} under Parameters"
    if isinstance(thing, type):
        attributes = set().union(*(section(kind, "Attributes") for kind in lineage(thing)))
        members = {member for kind in lineage(thing) for member in vars(kind)} - attributes
        # Another library documents its own hooks.
        hooks = {member for kind in {*thing.__mro__} - {*lineage(thing)} for member in vars(kind)}
        for member in sorted(members - hooks):
            if member[0] != "_" or member == "__call__":
                yield from faults(getattr(thing, member), f"{name}.{member}")


@pytest.mark.parametrize("thing", list(exports()), ids=lambda thing: thing.__name__)
def test_every_public_name_is_documented(thing):
    assert not list(faults(thing, thing.__name__))


def test_the_sampler_is_documented():
    pytest.importorskip("optuna")
    assert not list(faults(bco.integrations.OptunaSampler, "OptunaSampler"))


def test_faults_are_found():
    class Bare(bco.Ball):
        """A ball."""

        __module__ = "bcofast.bare"

        def __init__(self, size): ...

        def grow(self, by): ...

    assert list(faults(Bare, "Bare")) == [
        "Bare does not list size under Parameters",
        "Bare.grow has no docstring",
        "Bare.grow does not list by under Parameters",
    ]
