"""`Ordered`, and discrete losses with several valleys."""

import itertools

import numpy as np
import pytest
from test_tuner import tune

from bcofast import Choice, Integer, Ordered, Real, Tuner

SIZES = [1, 2, 4, 8, 16, 64, 100, 500, 4096]


def test_an_ordered_list_is_learnt_exactly_as_its_index_is():
    def loss(k, x):
        return (k - 6) ** 2 + 9 * (x - 0.2) ** 2

    by_index = tune(Tuner({"k": Integer(0, 8), "x": Real(0, 1)}, rng=0), loss, 150, 0.5)
    tuner = Tuner({"k": Ordered(SIZES), "x": Real(0, 1)}, rng=0)
    by_value = tune(tuner, lambda k, x: loss(SIZES.index(k), x), 150, 0.5)
    assert by_value == [params | {"k": SIZES[params["k"]]} for params in by_index]
    assert by_value[-1]["k"] == 100


def test_ordered_names_compare_by_their_places_and_move_by_places():
    levels = ["off", "low", "medium", "high", "most"]
    parameters = {"level": Ordered(levels, start="off", max_step=1), "x": Real(0, 1)}
    tuner = Tuner(parameters, constraints=["level <= 'high'"], rng=0)
    seen = tune(tuner, lambda level, x: x - levels.index(level), 60)
    places = [levels.index(params["level"]) for params in seen]
    assert (places[0], max(places), places[-1]) == (0, 3, 3)
    assert np.abs(np.diff(places[:-1])).max() == 1
    with pytest.raises(ValueError, match="'level' has values that are not numbers"):
        Tuner(parameters, constraints=["level * x <= 2"])


def switched(a, b, turbo):
    """From the first valley, turning the switch on makes things far worse."""
    if turbo:
        return ((a - 16) ** 2 + (b - 15) ** 2) / 50
    return 3 + ((a - 4) ** 2 + (b - 5) ** 2) / 50


SWITCHED = {"a": Integer(0, 20, start=2), "b": Integer(0, 20, start=2), "turbo": Choice([0, 1])}


def test_a_switch_that_pays_only_with_other_numbers_is_found():
    found = [tune(Tuner(SWITCHED, rng=seed), switched, 300, 0.05, seed)[-1] for seed in range(20)]
    assert sum(switched(**params) < 0.5 for params in found) >= 15
    assert max(switched(**params) for params in found) < 3.1


def test_the_share_of_other_valleys_falls():
    seen = tune(Tuner(SWITCHED, rng=0), lambda a, b, turbo: switched(a, b, 0) + turbo, 3000)
    far = [abs(params["a"] - 4) + abs(params["b"] - 5) > 4 for params in seen]
    assert sum(far[30:300]) > 0
    assert np.mean(far[1000:]) < 0.005


def test_other_valleys_are_sought_within_step_limits_and_measured_limits():
    parameters = SWITCHED | {name: Integer(0, 20, start=2, max_step=3) for name in "ab"}
    tuner, random, seen = (
        Tuner(parameters, limits=["heat <= 22"], rng=0),
        np.random.default_rng(0),
        [],
    )
    for _ in range(500):
        trial = tuner.ask()
        seen.append([trial.params["a"], trial.params["b"]])
        heat = sum(seen[-1]) + random.normal(0, 0.3)
        tuner.tell(
            trial, switched(**trial.params) + random.normal(0, 0.05), measured={"heat": heat}
        )
    assert np.abs(np.diff(seen, axis=0)).max() <= 3
    assert np.mean(np.sum(seen, axis=1) > 22) < 0.03


@pytest.mark.parametrize("seed", range(10))
def test_on_a_rugged_table_no_measured_point_is_clearly_better_than_the_recommendation(seed):
    random = np.random.default_rng(seed)
    cells = list(itertools.product(range(12), SIZES, [False, True]))
    table = dict(zip(cells, random.lognormal(0, 1, len(cells)), strict=True))
    parameters = {"a": Integer(0, 11), "n": Ordered(SIZES), "flag": Choice([False, True])}
    seen = tune(Tuner(parameters, rng=seed), lambda a, n, flag: table[a, n, flag], 120)
    losses = [table[tuple(params.values())] for params in seen]
    assert losses[-1] <= 1.05 * min(losses)


@pytest.mark.parametrize("seed", range(5))
def test_an_aligned_value_is_not_confused_with_its_neighbours(seed):
    def loss(x, y):
        return 1 + 0.5 * (x % 32 != 0) + (x / 200 - 1) ** 2 + (y / 20 - 1) ** 2

    tuner = Tuner({"x": Integer(1, 256, start=64), "y": Integer(1, 64, start=20)}, rng=seed)
    losses = [loss(**params) for params in tune(tuner, loss, 200)]
    assert losses[-1] <= 1.05 * min(losses)


@pytest.mark.parametrize("seed", range(5))
def test_a_choice_with_a_small_gain_comes_to_be_recommended(seed):
    tuner = Tuner({"x": Real(0, 1), "mode": Choice(["old", "new"])}, rng=seed)
    seen = tune(tuner, lambda x, mode: 30 * (x - 0.2) ** 2 + (mode == "old"), 400, 1, seed)
    assert seen[-1]["mode"] == "new"
