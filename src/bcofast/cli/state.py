"""The state file: a saved `Tuner`, with the command's own notes in the same atomic write."""

import json
import math
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

import bcofast as bco
from bcofast.cli.common import say
from bcofast.cli.spec import Spec, faults_named
from bcofast.core.checks import Floats
from bcofast.migrations import migrated
from bcofast.saving import MALFORMED
from bcofast.storage import archive
from bcofast.storage.saveable import Given, from_tree, to_tree
from bcofast.tuning._history import History

AFRESH = "To start afresh, delete it or give another --state"


@dataclass
class Notes:
    """What the subcommands must remember, and a tuner has no place for."""

    #: When `ask` handed out each open ticket, whose key is text. The others belong to `tune`.
    handed: dict[str, float] = field(default_factory=dict)
    #: Whether anything other than `tune` may have changed the state.
    is_shared: bool = False
    #: The digest of the first command that `tune` ran on it.
    command: str = ""
    #: The last round that `tune` told, at which its log ends.
    last_round: int = 0
    has_finite_loss: bool = False
    #: The placeholders' values in the last round of `tune` that gave a finite loss.
    good: dict[str, Any] = field(default_factory=dict)
    #: The rounds of `tune` since then, or since those values were last seen to work.
    streak: int = 0
    #: The counts of rounds between which the latest confirmation runs.
    confirm_from: int = 0
    confirm_to: int = -1
    #: The tolerance at which tuning stopped, or zero.
    settled: float = 0.0


class State:
    """`extras` has rows of (ticket, value) for each measurement that is in no limit."""

    def __init__(self, tuner: bco.Tuner, notes: Notes, extras: dict[str, Floats]) -> None:
        self.tuner, self.notes, self.extras = tuner, notes, extras

    @classmethod
    def load(cls, path: Path, spec: Spec) -> Self:
        """As it was saved, except that a history begins if there is none and the spec wants one."""
        try:
            with np.errstate(all="ignore"):
                tree = migrated(*archive.read(path), Given())
                if tree["kind"] != "Tuner":
                    raise ValueError("it holds a learner that is not a Tuner")
                state = cls._from_tree(tree)
        except (ValueError, *MALFORMED) as error:
            cause = error if isinstance(error, ValueError) else f"it is malformed ({error!r})"
            raise ValueError(
                f"cannot load {path}: {cause}. To start afresh, give another --state"
            ) from None
        if spec.history and state.tuner._history is None:
            state.tuner._history = History(state.tuner._space)
        return state

    @classmethod
    def _from_tree(cls, tree: archive.Tree) -> Self:
        tuner = from_tree(tree, Given(), bco.Tuner)
        if "command" not in tree:  # release 0.1.0 or `Tuner.save` wrote it
            notes = Notes(is_shared=True, command="unknown", last_round=tuner.rounds)
            notes.has_finite_loss = tuner.rounds > tuner.failed
            return cls(tuner, notes, {})
        notes, extras = Notes(**json.loads(tree["command"]["notes"])), tree["command"]["extras"]
        if (
            any(type(value) is not type(vars(notes)[key]) for key, value in vars(Notes()).items())
            or any(type(asked) is not float for asked in notes.handed.values())
            or any(rows.shape[1:] != (2,) for rows in extras.values())
        ):
            raise ValueError("the command's notes in it are malformed")
        return cls(tuner, notes, extras)

    def save(self, path: Path) -> None:
        own = {"notes": json.dumps(asdict(self.notes)), "extras": self.extras}
        archive.write(path, to_tree(self.tuner) | {"command": own})

    def follow(self, spec: Spec, path: Path) -> list[str]:
        """Revises the tuner if the spec has changed, and returns a sentence for each change."""
        tuner = self.tuner
        for key, wanted, saved in [
            ("maximize", spec.maximize, tuner.maximize),
            ("context", set(spec.context), set(tuner.context)),
            ("seeded", tuner.seeded if spec.seeded is None else spec.seeded, tuner.seeded),
        ]:
            if wanted != saved:
                raise ValueError(
                    f"{path} is from a spec that differs in {key}, which a run cannot change. "
                    f"{AFRESH}; `bcofast report --csv` and `bcofast add` carry measurements over"
                )
        if spec.describes(tuner):
            return []
        rules: dict[str, Any] = {"constraints": spec.constraints, "limits": spec.limits}
        with faults_named(spec.path):
            changes = tuner.changes(spec.parameters, **rules)
            self.tuner = tuner.revised(spec.parameters, **rules)
        if changes:
            notes = self.notes
            notes.good, notes.streak, notes.confirm_to, notes.settled = {}, 0, -1, 0.0
        return changes

    @property
    def limited(self) -> tuple[str, ...]:
        """The names of the measurements that the limits bound."""
        return self.tuner._limits.names

    @property
    def own_trials(self) -> list[bco.Trial]:
        """The open trials that `tune` asked for."""
        return [t for t in self.tuner.open_trials if str(t.ticket) not in self.notes.handed]

    def is_outdated(self, trial: bco.Trial) -> bool:
        """Whether an open trial was asked before the spec changed."""
        return trial.ticket in self.tuner._notes.inherited

    def checked(self, context: Mapping[str, Any]) -> Mapping[str, Any] | None:
        for name in self.tuner.context:
            if name not in context:
                raise ValueError(
                    f"the context lacks {name!r}: give --context {name}=VALUE, "
                    f"or --context {name}= if it is not known"
                )
        return context or None

    def ask(self, context: Mapping[str, Any], is_handed: bool) -> bco.Trial:
        try:
            trial = self.tuner.ask(self.checked(context))
        except RuntimeError as error:  # too many are open
            raise ValueError(str(error)) from None
        if is_handed:
            self.notes.handed[str(trial.ticket)] = time.time()
        return trial

    def tell(
        self,
        ticket: int,
        loss: float,
        measured: Mapping[str, float],
        spec: Spec,
        duration: float | None = None,
    ) -> None:
        extra = {n: x for n, x in measured.items() if n in spec.measure and n not in self.limited}
        bounded = {name: value for name, value in measured.items() if name not in extra}
        try:
            self.tuner.tell(ticket, loss, measured=bounded or None, duration=duration)
        except TypeError:
            if bounded:
                raise ValueError(f"the spec has no limit on {', '.join(bounded)}") from None
            wanted = " ".join(f"--measured {name}=VALUE" for name in self.limited)
            raise ValueError(f"the limits need {wanted}; give nan for one that failed") from None
        self.notes.handed.pop(str(ticket), None)
        self.notes.has_finite_loss |= math.isfinite(loss)
        for name, value in extra.items() if spec.history else ():
            earlier = self.extras.get(name, np.empty((0, 2)))
            self.extras[name] = np.vstack([earlier, [ticket, value]])

    def cancel(self, ticket: int) -> None:
        self.tuner.cancel(ticket)
        self.notes.handed.pop(str(ticket), None)


def announce(changes: list[str], spec: Spec) -> None:
    if changes:
        say("\n  ".join([f"{spec.path} has changed, and the run keeps what it learnt:", *changes]))
