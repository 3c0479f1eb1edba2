"""`when=`: parameters that only some trials have."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from test_tuner import tune

import bcofast as bco
from bcofast import Choice, Integer, Ordered, Real, Tuner

CACHE = {
    "size": Integer(1, 100, start=20),
    "policy": Choice(["lru", "lfu", "none"]),
    "decay": Real(0, 1, when="policy == 'lfu'"),
    "sketch": Choice([False, True], when="policy == 'lfu'"),
    "bits": Ordered([4, 8, 16, 32], when="sketch"),
    "shards": Integer(1, 9, when="size > 50"),
}


def loss(size, policy, decay=None, sketch=None, bits=None, shards=None):
    total = ((size - 70) / 40) ** 2 + {"lru": 1, "lfu": 0.5, "none": 2}[policy]
    total += 0 if decay is None else 2 * (decay - 0.8) ** 2
    total += 0 if bits is None else abs(math.log2(bits) - 4) / 5 - 0.4
    return total + (0 if shards is None else (shards - 4) ** 2 / 50)


def active(params):
    names = {"size", "policy"} | ({"shards"} if params["size"] > 50 else set())
    if params["policy"] == "lfu":
        names |= {"decay", "sketch", "bits"} if params["sketch"] else {"decay", "sketch"}
    return names


@pytest.mark.parametrize("seed", range(4))
def test_a_trial_has_just_the_active_parameters_and_the_best_branch_is_tuned(seed):
    seen = tune(Tuner(CACHE, rng=seed), loss, 400, 0.03, seed)
    assert all(params.keys() == active(params) for params in seen)
    assert loss(**seen[-1]) < 0.2  # the least is 0.1, and the other branches have 0.5 at best


def test_an_inactive_parameter_learns_nothing():
    """Values that are given for it make no difference to later trials."""

    def run(extra):
        tuner = Tuner(CACHE, rng=0)
        for size in range(10, 50, 2):
            params = {"size": size, "policy": "lru"}
            tuner.tell(tuner.ask(), loss(**params), played=params | extra(size))
            tuner.add(params | extra(size), loss(**params))
        return tune(tuner, loss, 40)

    assert run(lambda size: {"decay": size / 50, "bits": 32}) == run(lambda size: {})


def test_a_constraint_says_nothing_while_its_parameter_is_inactive():
    tuner = Tuner(CACHE, constraints=["size + 100 * decay <= 60"], rng=0)
    seen = tune(tuner, lambda **p: loss(**p) + 2 * (p["policy"] == "lfu"), 200)
    assert all(p["size"] + 100 * p["decay"] <= 60 for p in seen if "decay" in p)
    assert seen[-1]["size"] > 60


def test_a_step_limit_holds_across_the_trials_that_lack_its_parameter():
    parameters = CACHE | {"decay": Real(0, 1, start=0, max_step=0.05, when="policy == 'lfu'")}
    decays = [p["decay"] for p in tune(Tuner(parameters, rng=0), loss, 300)[:-1] if "decay" in p]
    assert np.abs(np.diff([0, *decays])).max() <= 0.05
    assert decays[-1] > 0.6


def test_with_a_context():
    tuner, random = Tuner(CACHE, context=["load"], rng=0), np.random.default_rng(0)
    for load in random.uniform(-1, 1, 400):
        trial = tuner.ask({"load": load})
        assert trial.params.keys() == active(trial.params)
        tuner.tell(trial, loss(**trial.params) + load * (trial.params["size"] - 70) / 40)
    assert tuner.recommend({"load": -1})["size"] > tuner.recommend({"load": 1})["size"] + 15


def test_history_report_and_saving(tmp_path):
    tuner = Tuner(CACHE, history=True, rng=0)
    seen = tune(tuner, loss, 150, 0.03)
    for params, row in zip(seen, tuner.history, strict=False):
        assert {name: row[name] for name in CACHE} == dict.fromkeys(CACHE) | params
    assert Tuner(CACHE).add(pd.DataFrame(tuner.history)) == 150
    report = tuner.report()
    assert report.is_better
    assert report.settings == seen[-1]
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["settings"] == seen[-1]
    report.to_html(tmp_path / "report.html")
    tuner.save(tmp_path / "tuner.bco")
    loaded = bco.load(tmp_path / "tuner.bco")
    assert (loaded.parameters, loaded.history) == (CACHE, tuner.history)
    assert tune(loaded, loss, 50) == tune(tuner, loss, 50)


def test_a_report_on_a_recommendation_that_lacks_parameters():
    tuner = Tuner(CACHE, rng=0)
    tune(tuner, lambda size, policy, **_: abs(size - 10) + 9 * (policy != "none"), 150, 0.1)
    report = tuner.report()
    assert report.settings.keys() == {"size", "policy"}
    assert "policy = none" in str(report)
    assert "decay is inactive" in repr(tuner)


def test_a_revision_may_add_a_condition_while_a_trial_is_open():
    plain = {"policy": CACHE["policy"], "size": CACHE["size"], "decay": Real(0, 1)}
    tuner = Tuner(plain, history=True, rng=0)
    tune(tuner, loss, 60)
    trial, tuner = tuner.ask(), tuner.revised(plain | {"decay": CACHE["decay"]})
    tuner.tell(trial, loss(**trial.params))
    assert all(("decay" in p) == (p["policy"] == "lfu") for p in tune(tuner, loss, 60))
    assert len(tuner.history) == 121


def test_an_active_parameter_may_not_be_left_out():
    tuner = Tuner(CACHE, rng=0)
    with pytest.raises(ValueError, match="'decay' is missing"):
        tuner.add({"size": 9, "policy": "lfu", "sketch": False}, 1)
    with pytest.raises(ValueError, match="lacks 'shards', which is needed when size > 50"):
        tuner.tell(tuner.ask(), 1, played={"size": 60})


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ("polcy == 'lfu'", "did you mean 'policy'"),
        ("policy == 'LFU'", "'LFU' is not one of"),
        ("policy == lfu", "so write 'lfu'"),
        ("policy = 'lfu'", "write =="),
        ("policy", "is a Choice"),
        ("decay > 0.5", "circle"),
    ],
)
def test_a_bad_condition_is_named(when, cause):
    with pytest.raises(ValueError, match=cause):
        Tuner(CACHE | {"decay": Real(0, 1, when=when)})


def test_a_default_start_that_never_ran_does_not_shut_a_branch():
    parameters = {
        "deep": Choice([False, True]),
        "first": Integer(16, 128, max_step=16),
        "second": Integer(16, 512, max_step=16, when="deep"),
    }
    tuner = Tuner(parameters, constraints=["second <= first"], rng=0)
    seen = tune(tuner, lambda deep, first, second=0: abs(first - 99) / 99 - deep, 150)
    assert seen[-1]["deep"]
    assert np.abs(np.diff([p["second"] for p in seen[:-1] if p["deep"]])).max() <= 16


def test_a_branch_that_is_poor_until_it_is_tuned_is_found():
    def cost(kind, x, y=None):
        return (x - 0.5) ** 2 + (0.5 if y is None else 8 * (y - 0.85) ** 2)

    parameters = {"kind": Choice([0, 1]), "x": Real(0, 1), "y": Real(0, 1, when="kind == 1")}
    found = [tune(Tuner(parameters, rng=seed), cost, 150, 0.02, seed)[-1] for seed in range(20)]
    assert sum(cost(**params) < 0.1 for params in found) >= 17


def test_a_default_start_that_has_run_binds_the_next_step():
    parameters = {"on": Choice([True, False]), "k": Integer(0, 8, max_step=1, when="on")}
    for seed in range(30):
        seen = tune(Tuner(parameters, rng=seed), lambda on, k=4: abs(k - 4) + on, 80, 0.3, seed)
        assert np.abs(np.diff([p["k"] for p in seen[:-1] if p["on"]])).max(initial=0) <= 1


def test_a_default_start_that_has_run_still_binds_after_a_revision():
    parameters = {"on": Choice([True, False]), "k": Integer(0, 8, max_step=1, when="on")}
    for seed in range(30):
        tuner, seen = Tuner(parameters, rng=seed), []
        for turn in range(20):
            seen += tune(tuner, lambda on, k=4: abs(k - 4) + on, 4, 0.3, 99 * seed + turn)[:-1]
            tuner = tuner.revised(constraints=[f"k <= {8 + turn}"])
        assert np.abs(np.diff([p["k"] for p in seen if p["on"]])).max(initial=0) <= 1
