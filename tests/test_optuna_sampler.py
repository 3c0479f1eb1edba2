"""`OptunaSampler`, called through Optuna."""

import copy
import gc
import math
import pickle
import subprocess
import sys
import weakref

import numpy as np
import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

import bcofast as bco
from bcofast.integrations import OptunaSampler

optuna.logging.set_verbosity(optuna.logging.ERROR)
GOAL = {"a": 0.15, "b": 0.8, "c": 0.7}
CUBE = dict.fromkeys(GOAL, FloatDistribution(0, 1))
NEAR = 0.01  # the middle is 0.25 away


def distance(params):
    return sum((params[name] - goal) ** 2 for name, goal in GOAL.items())


def bowl(trial):
    return distance({name: trial.suggest_float(name, 0, 1) for name in GOAL})


def new_study(rng=0, **options):
    return optuna.create_study(sampler=OptunaSampler(rng), **options)


def tuned(objective, trials, rng=0, **options):
    study = new_study(rng, **options)
    study.optimize(objective, trials)
    return study


def played(study):
    return [trial.params for trial in study.trials]


def lately(study, measure=distance, trials=15):
    return np.median([measure(params) for params in played(study)[-trials:]])


def test_plays_what_a_tuner_plays_from_the_enqueued_start():
    start = {"a": 0.9, "b": 0.1, "c": 0.3}
    study = new_study()
    study.enqueue_trial(start)
    study.optimize(bowl, 40)
    tuner = bco.Tuner({name: bco.Real(0, 1, start=x) for name, x in start.items()}, rng=0)
    for params in played(study):
        trial = tuner.ask()
        assert trial.params == params
        tuner.tell(trial, distance(params))


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_every_kind_of_parameter(direction, sign):
    noise = np.random.default_rng(0)

    def cost(p):
        numbers = math.log10(p["rate"] / 1e-2) ** 2 / 4 + math.log10(p["size"] / 200) ** 2
        steps = (p["share"] - 0.3) ** 2 * 4 + (p["batch"] / 40 - 1) ** 2
        return numbers + steps + (p["kind"] is not None) + (not p["cache"])

    def objective(trial):
        trial.suggest_float("rate", 1e-6, 1, log=True)
        trial.suggest_int("size", 1, 1000, log=True)
        assert trial.suggest_float("share", 0, 1, step=0.1) in [i / 10 for i in range(11)]
        assert type(trial.suggest_int("batch", 8, 64, step=8)) is int
        trial.suggest_categorical("kind", ["x", 2.5, None, math.nan])
        trial.suggest_categorical("cache", [False, True])
        assert trial.suggest_int("one", 3, 3) + trial.suggest_categorical("only", [4]) == 7
        return sign * (cost(trial.params) + noise.normal(0, 0.02))

    assert lately(tuned(objective, 200, direction=direction), cost) < 0.1


@st.composite
def distributions(draw):
    low, steps = draw(st.integers(-50, 50)), draw(st.integers(0, 30))
    step = draw(st.sampled_from([0.1, 0.25, 0.003, 7.0]))
    options = [
        FloatDistribution(low / 7, low / 7 + steps),
        FloatDistribution(10.0 ** (low * 5), 10.0 ** (low * 5 + steps), log=True),
        FloatDistribution(low / 10, round(low / 10 + steps * step, 6), step=step),
        IntDistribution(low, low + 3 * steps, step=3),
        IntDistribution(1, 4**steps, log=True),
        IntDistribution(low, 2**62),
        CategoricalDistribution([None, True, "a", 0.5, "a"][: 1 + steps % 5]),
    ]
    return draw(st.sampled_from(options))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(distributions(), min_size=1, max_size=4))
def test_values_lie_in_their_distributions(space):
    study, losses = new_study(), np.random.default_rng(0)
    for _ in range(15):
        trial = study.ask({f"x{i}": each for i, each in enumerate(space)})
        for value, each in zip(trial.params.values(), space, strict=True):
            assert each._contains(each.to_internal_repr(value))
        study.tell(trial, losses.normal())


def test_failures_and_infinite_values():
    def objective(trial):
        if trial.number % 10 == 0:
            raise KeyError("before any parameter")
        loss = bowl(trial)
        if trial.number % 10 == 1:
            raise KeyError("after them")
        return {2: math.nan, 3: -math.inf}.get(trial.number % 10, loss)

    study = new_study()
    study.optimize(objective, 150, catch=KeyError)
    study.optimize(bowl, 15)
    assert lately(study) < NEAR


@pytest.mark.parametrize("way", ["minimize", "maximize", "prune"])
def test_leaves_an_unacceptable_region(way):
    def objective(trial):
        loss = bowl(trial) + (math.inf if trial.params["a"] < 0.3 else 0)
        if way == "prune" and loss == math.inf:
            raise optuna.TrialPruned
        return -loss if way == "maximize" else loss

    study = tuned(objective, 200, direction="maximize" if way == "maximize" else "minimize")
    assert lately(study, lambda params: params["a"] < 0.3, 50) == 0
    assert lately(study) < 0.12


@pytest.mark.parametrize("pruner", ["SuccessiveHalvingPruner", "HyperbandPruner"])
@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_learns_from_pruned_trials(pruner, direction, sign):
    def objective(trial):
        for step in range(9):
            trial.report(sign * (bowl(trial) + 1 / (step + 1)), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return sign * bowl(trial)

    pruner = getattr(optuna.pruners, pruner)()
    study = tuned(objective, 80, pruner=pruner, direction=direction, study_name="brackets")
    assert sum(trial.state.name == "PRUNED" for trial in study.trials) > 5
    assert lately(study) < NEAR


def test_a_pruned_trial_counts_as_the_value_that_it_was_heading_for():
    def objective(trial):
        trial.report(bowl(trial) + 5, 0)
        if trial.number % 5:
            raise optuna.TrialPruned
        return bowl(trial)

    pruned, complete = (played(tuned(each, 12))[-1] for each in (objective, bowl))
    assert pruned == pytest.approx(complete, abs=1e-6)


def test_enqueued_values_partial_or_out_of_range():
    study = tuned(bowl, 5)
    for a in np.linspace(0, 1, 30):
        study.enqueue_trial({"a": a})
    study.enqueue_trial({"a": 50.0})
    with pytest.warns(UserWarning, match="out of range"):
        study.optimize(bowl, 60)
    assert lately(study) < NEAR


def test_threads():
    study = new_study()
    study.optimize(bowl, 200, n_jobs=4)
    assert lately(study) < NEAR


def test_batches_told_out_of_order():
    study = new_study()
    for _ in range(15):
        batch = [study.ask(CUBE) for _ in range(8)]
        for trial in reversed(batch):
            study.tell(trial.number, distance(trial.params))
    assert len({tuple(params.values()) for params in played(study)[:8]}) == 8
    assert lately(study) < NEAR


def test_learns_from_added_trials():
    study = new_study()
    for point in np.random.default_rng(0).random((60, 3)):
        params = dict(zip(GOAL, point, strict=True))
        study.add_trial(
            optuna.trial.create_trial(params=params, distributions=CUBE, value=distance(params))
        )
    study.optimize(bowl, 5)
    assert lately(study, trials=5) < NEAR


def test_resumes_from_storage(tmp_path):
    def storage():
        return optuna.storages.JournalStorage(
            optuna.storages.journal.JournalFileBackend(str(tmp_path / "journal"))
        )

    tuned(bowl, 50, storage=storage(), study_name="s")
    study = optuna.load_study(study_name="s", storage=storage(), sampler=OptunaSampler(1))
    study.optimize(bowl, 3)
    assert lately(study, trials=3) < NEAR


def test_learns_from_another_workers_late_results():
    storage = optuna.storages.InMemoryStorage()
    ours = new_study(storage=storage, study_name="s")
    theirs = optuna.load_study(
        study_name="s", storage=storage, sampler=optuna.samplers.RandomSampler(0)
    )
    running = [theirs.ask(CUBE) for _ in range(60)]
    ours.ask(CUBE)
    for trial in running:
        theirs.tell(trial, distance(trial.params))
    for _ in range(45):
        ours.ask(CUBE)  # and never told
    assert lately(ours, trials=5) < NEAR


def test_a_pickled_sampler_continues_exactly():
    storage = optuna.storages.RDBStorage("sqlite:///:memory:")
    first = tuned(bowl, 12, storage=storage, study_name="s")
    sampler = pickle.loads(pickle.dumps(first.sampler))
    second = optuna.load_study(study_name="s", storage=storage, sampler=sampler)
    second.optimize(bowl, 8)
    assert played(second) == played(tuned(bowl, 20))
    storage.engine.dispose()


def distinct(study):
    return len({tuple(params.values()) for params in played(study)})


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
@pytest.mark.parametrize("earlier", [0, 8])
@pytest.mark.parametrize("rng", [None, 0])
def test_copies_draw_different_trials_if_unseeded_or_reseeded(clone, earlier, rng):
    storage, noise = optuna.storages.InMemoryStorage(), np.random.default_rng(0)
    study = tuned(bowl, earlier, rng, storage=storage, study_name="s")
    workers = [
        optuna.load_study(study_name="s", storage=storage, sampler=clone(study.sampler))
        for _ in range(4)
    ]
    if rng is not None:
        for worker in workers:
            worker.sampler.reseed_rng()
    for _ in range(10):
        for worker, trial in [(worker, worker.ask(CUBE)) for worker in workers]:
            worker.tell(trial, distance(trial.params) + noise.normal(0, 0.01))
    assert distinct(study) >= earlier + 34  # a learner plays some points again on purpose


def test_reseeding_in_every_trial_replays_the_past_once(monkeypatch):
    study, tells, tell = tuned(bowl, 20), [], bco.Tuner.tell
    monkeypatch.setattr(bco.Tuner, "tell", lambda *a, **k: tells.append(1) or tell(*a, **k))
    for _ in range(10):
        study.sampler.reseed_rng()
        study.optimize(bowl, 1)
    assert len(tells) == 20 + 10
    assert played(study)[20:] != played(tuned(bowl, 30))[20:]


@pytest.mark.parametrize(
    "is_set",
    [lambda n: True, lambda n: n >= 30, lambda n: n % 3 == 1],
    ids=["always", "late", "at times"],
)
@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_constraints_are_limits(is_set, direction, sign):
    def objective(trial):
        loss = bowl(trial)
        if is_set(trial.number):
            trial.set_constraint("b + c <= 0.9", trial.params["b"] + trial.params["c"] - 0.9)
            trial.set_constraint("a", -1 - trial.params["a"])
        return sign * loss

    study = tuned(objective, 150, direction=direction)
    assert np.mean([p["b"] + p["c"] <= 0.9 for p in played(study)[-50:]]) >= 0.8
    assert lately(study) == pytest.approx(0.18, abs=0.02)  # the goal's squared distance from it


def test_constraints_past_a_tuners_limit_share_the_last():
    def objective(trial):
        x = trial.suggest_float("constraint_0", 0, 1)
        for k in range(40):
            trial.set_constraint(str(k), x - 0.7 if k == 35 else -math.inf if k % 2 else -1)
        return -x

    assert lately(tuned(objective, 60), lambda p: p["constraint_0"]) == pytest.approx(0.7, abs=0.02)


def test_a_pickled_study_keeps_its_running_trial():
    study = tuned(bowl, 20)
    trial = study.ask(CUBE)
    study = pickle.loads(pickle.dumps(study))
    study.tell(trial.number, distance(trial.params))
    study.optimize(bowl, 10)
    assert played(study) == played(tuned(bowl, 31))


def test_one_sampler_keeps_studies_of_one_name_apart():
    sampler = OptunaSampler(0)
    low, high = (optuna.create_study(sampler=sampler, study_name="s") for _ in range(2))
    for _ in range(60):
        one, other = low.ask(CUBE), high.ask(CUBE)
        low.tell(one, distance(one.params))
        high.tell(other, sum((x - 0.3) ** 2 for x in other.params.values()))
    assert lately(low) < NEAR
    assert lately(high, lambda params: abs(params["b"] - 0.3)) < 0.05
    gone = weakref.ref(low)
    del low, one
    gc.collect()
    assert gone() is None


def test_a_conditional_space():
    def cost(p):
        return (p["x"] - 0.2) ** 2 + 0.5 if p["kind"] == "x" else (p["y"] - 8) ** 2 / 100

    def objective(trial):
        kind = trial.suggest_categorical("kind", ["x", "y"])
        trial.suggest_float(kind, 0, 1 if kind == "x" else 10)
        return cost(trial.params)

    assert lately(tuned(objective, 150), cost) < NEAR


def test_the_branches_of_an_objective_become_conditions():
    def objective(trial):
        total = 0.0
        if trial.suggest_categorical("the model's kind", ["linear", "net", "tree"]) == "net":
            for layer in range(trial.suggest_int("layers", 1, 3)):
                total += (trial.suggest_float(f"{layer} units", 0, 1) - 0.7) ** 2 - 0.3
        return total + (trial.suggest_float("and", 0, 1) - 0.2) ** 2

    study = tuned(objective, 200)
    search = study.sampler._latest.search
    trials = [search._settings(each.params, each.distributions) for each in study.trials]
    for settings_ in trials:
        absent = search.start.keys() - settings_.keys()
        assert set(search.tuner._space.inactive(search.start | settings_)) == absent
    assert np.median([trial.value for trial in study.trials[-20:]]) < -0.88


def test_a_parameter_that_comes_and_goes_at_random_is_still_tuned():
    random = np.random.default_rng(0)

    def objective(trial):
        extra = (trial.suggest_float("d", 0, 1) - 0.9) ** 2 if random.random() < 0.7 else 0.05
        return bowl(trial) + extra

    study = tuned(objective, 250)
    assert lately(study, lambda p: (p.get("d", 0.9) - 0.9) ** 2) < 3 * NEAR


@pytest.mark.parametrize(("low", "high", "best"), [(0.3, 0.31, 0.3), (-3, 1, 0.15)])
def test_a_changed_range_and_a_new_parameter(low, high, best):
    def objective(trial):
        a = trial.suggest_float("a", low, high)
        rest = {name: trial.suggest_float(name, 0, 1) for name in "bcd"}
        return distance({"a": a, **rest}) + (rest["d"] - 0.9) ** 2

    study = tuned(bowl, 60)
    study.optimize(objective, 80)
    assert all(low <= params["a"] <= high for params in played(study)[60:])
    assert lately(study, lambda p: (p["a"] - best) ** 2 + (p["d"] - 0.9) ** 2) < NEAR


def test_work_for_each_trial_is_flat_even_if_a_range_moves(monkeypatch):
    calls = []

    def count(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(name) or original(*a, **k))

    def objective(trial):
        b = trial.suggest_float("b", 0.01, 1)
        return distance({"a": trial.suggest_float("a", 0, b), "b": b, "c": GOAL["c"]})

    count(bco.Tuner, "tell")
    count(optuna.storages.InMemoryStorage, "get_trial")
    count(optuna.Study, "_get_trials")
    study = new_study()
    for _ in range(50):
        study.ask()  # abandoned
    work = []
    for _ in range(4):
        calls.clear()
        study.optimize(objective, 100)
        work.append(len(calls))
    assert work[1] == work[2] == work[3]
    assert "_get_trials" not in calls
    assert lately(study, lambda params: distance(GOAL | params)) < NEAR


def test_several_objectives_are_refused():
    with pytest.raises(ValueError, match="one objective"):
        tuned(lambda trial: (bowl(trial), 0), 1, directions=["minimize"] * 2)


def test_without_optuna():
    script = """
import sys
sys.modules["optuna"] = None
from bcofast.integrations import *
print(scipy_method(lambda x: 7, [0], bounds=[(0, 1)]).fun)
from bcofast.integrations import OptunaSampler
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "7.0"
    assert "needs optuna: pip install optuna" in done.stderr
