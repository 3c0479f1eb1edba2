"""`OptunaSampler`: keeps a `Search` in step with each study."""

from __future__ import annotations

import copy
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from bcofast.core.checks import generator
from bcofast.integrations._losses import Losses
from bcofast.integrations._search import Search

if TYPE_CHECKING:
    from bcofast.core.checks import Seed

#: For each new trial, this many unfinished ones are looked up again.
LOOKS = 3


class OptunaSampler(BaseSampler):
    """`Tuner` as an Optuna sampler, for one noisy objective.

    It starts from the study's first trial, so enqueue today's settings. It learns from every
    finished trial in the study, whoever ran it. A failed trial is a failed measurement. A pruned
    one counts as the value that its last report points to, or without a report as unacceptable.
    Each name in ``trial.set_constraint`` is a measured limit, whose mean it keeps at or below zero.

    Parameters
    ----------
    rng : seed or Generator, optional
        With one, a copy of the sampler continues exactly. Without, each draws its own trials.
    """

    def __init__(self, rng: Seed = None) -> None:
        self.__setstate__(
            {"_random": generator(rng), "_latest": None, "_is_seeded": rng is not None}
        )

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:  # and a copy, since other threads' trials may go on
            kept = vars(self).keys() - {"_lock", "_followers", "_reseeded_in"}
            return copy.deepcopy({key: vars(self)[key] for key in kept})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._random: np.random.Generator
        self._latest: Follower | None
        self._is_seeded: bool
        vars(self).update(state)
        self._reseeded_in: int | None = None  # the process in which no copy shares the stream
        self._followers: weakref.WeakKeyDictionary[Study, Follower] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    def reseed_rng(self) -> None:
        """Give up the seed, so that this sampler draws other trials than any copy of it."""
        self._is_seeded = False

    def _leave_shared_stream(self) -> None:
        """Once is enough. It costs a replay, and Optuna's threads ask for it in every trial."""
        if self._is_seeded or self._reseeded_in == os.getpid():
            return
        self._random, self._reseeded_in = generator(None), os.getpid()
        for follower in {self._latest, *self._followers.values()}:
            if follower is not None:
                follower.search.reseed(self._random)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """Empty: a trial's joint draw is handed out by `sample_independent`, as names come up."""
        if len(study.directions) > 1:
            raise ValueError("OptunaSampler tunes one objective; combine the study's into one")
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """Empty, like the relative search space."""
        return {}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """One parameter of the trial's joint draw."""
        with self._lock:
            self._leave_shared_stream()
            follower = self._follower(study, trial)
            is_alone = len(follower.unfinished) <= 1
            return follower.search.suggest(trial.number, param_name, param_distribution, is_alone)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        """Learn from a trial that is about to be stored as finished."""
        if len(study.directions) == 1:
            with self._lock:
                self._follower(study, trial).finish(trial, state, values)

    def _follower(self, study: Study, trial: FrozenTrial) -> Follower:
        study = getattr(study, "_study", study)  # Hyperband hands over a new view each time
        follower = self._followers.get(study)
        if follower is None:
            follower = self._latest
            if follower is None or not follower.fits(study):
                follower = Follower(study, self._random)
        self._followers[study] = self._latest = follower
        follower.catch_up(study, trial)
        return follower


class Follower:
    """Tells a search each of a study's trials once, at a fixed cost for each."""

    def __init__(self, study: Study, random: np.random.Generator) -> None:
        self.search, self.name = Search(random), study.study_name
        self.losses = Losses(maximize=study.direction == StudyDirection.MAXIMIZE)
        self.count = 0  # of the trials met so far
        self.newest_began: object = None
        self.unfinished: OrderedDict[int, None] = OrderedDict()

    def fits(self, study: Study) -> bool:
        """Whether this is the same study, loaded again. A name alone may have been reused."""
        try:
            began = _stored_trial(study, self.count - 1).datetime_start if self.count else None
        except KeyError:
            return False
        return (study.study_name, began) == (self.name, self.newest_began)

    def catch_up(self, study: Study, trial: FrozenTrial) -> None:
        """Meet the trials up to this one: added, enqueued, or run by another process."""
        if trial.number < self.count:
            return
        looks = min(len(self.unfinished), LOOKS * (trial.number + 1 - self.count))
        numbers = [self.unfinished.popitem(last=False)[0] for _ in range(looks)]
        numbers += range(self.count, trial.number)
        self.unfinished.update(dict.fromkeys([*numbers, trial.number]))
        self.count, self.newest_began = trial.number + 1, trial.datetime_start
        for number in numbers:
            other = _stored_trial(study, number)
            if other.state.is_finished():
                self.finish(other, other.state, other.values)

    def finish(self, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        if trial.number in self.unfinished:
            del self.unfinished[trial.number]
            loss = self.losses.read(trial, state, values)
            self.search.learn(trial, loss, is_complete=state == TrialState.COMPLETE)


def _stored_trial(study: Study, number: int) -> FrozenTrial:
    """The study's public methods would copy the whole list of trials."""
    storage = study._storage
    return storage.get_trial(
        storage.get_trial_id_from_study_id_trial_number(study._study_id, number)
    )
