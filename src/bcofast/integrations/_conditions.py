"""An Optuna objective branches in code, so each parameter's `when` is inferred from the trials."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bcofast.tuning.parameters import Choice, Parameter, Real


class Sample(NamedTuple):
    """A trial's settings. One that was cut short may lack a parameter that it would have had."""

    settings: Mapping[str, float]
    is_complete: bool


def inferred_condition(
    name: str, earlier: Mapping[str, Parameter], samples: Sequence[Sample]
) -> str | None:
    """A test of one earlier parameter that tells the trials with this one from those without."""
    having = [each.settings for each in samples if name in each.settings]
    lacking = [each.settings for each in samples if each.is_complete and name not in each.settings]
    if not having or not lacking:
        return None
    # In a few trials a number may seem to decide by chance, and a real more easily than an integer.
    for parent, parameter in sorted(earlier.items(), key=lambda item: _rank(item[1])):
        if not all(parent in settings for settings in having):
            continue
        on = {settings[parent] for settings in having}
        off = {settings[parent] for settings in lacking if parent in settings}
        if not off or (not parameter.when and not all(parent in each for each in lacking)):
            continue
        if isinstance(parameter, Choice):
            if on.isdisjoint(off):
                return f"{parent} in {sorted(map(int, on))}"
        elif max(off) < min(on):
            return f"{parent} > {(max(off) + min(on)) / 2!r}"
        elif max(on) < min(off):
            return f"{parent} < {(max(on) + min(off)) / 2!r}"
    return None


def _rank(parameter: Parameter) -> tuple[bool, bool]:
    return not isinstance(parameter, Choice), isinstance(parameter, Real)
