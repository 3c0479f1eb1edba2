"""`Tuner.add`, `revised`, `confirm` and the history."""

import copy
import itertools
import math
import pickle
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bcofast as bco
from bcofast import Choice, Integer, Real, Tuner
from bcofast.storage.archive import decode, encode, write
from bcofast.storage.saveable import to_tree
from bcofast.tuning.parameters import Range

SPACE = {
    "a": Real(0, 10, start=2),
    "b": Real(1, 1000, log=True, start=200),
    "n": Integer(0, 40, start=30),
    "d": Real(0, 1, start=0.2),
    "c": Choice(["x", "y", "z"]),
    "k": 3,
}
ROW = {"a": 1.0, "b": 10.0, "n": 5, "d": 0.5, "c": "y", "k": 3}


def cost(a=7, b=20, n=12, c="y", d=0.5, k=3, e=0.6):
    numbers = [(a - 7) / 3, math.log(b / 20) / 2, (n - 12) / 12, 2 * d - 1.2, k - 3, e - 0.6]
    return sum(x * x for x in numbers) + {"x": 0.6, "y": 0, "z": 0.3, "w": 0.4}[c]


def play(tuner, rounds, seed=0):
    """Returns the mean cost."""
    costs = []
    for noise in np.random.default_rng(seed).normal(0, 0.1, (rounds, 2)):
        trial = tuner.ask()
        costs.append(cost(**trial.params))
        measured = {"m": trial.params["a"] + noise[1]} if tuner.limits else None
        tuner.tell(trial, costs[-1] + noise[0], measured=measured)
    return np.mean(costs)


def saved(tuner):
    return b"".join(encode(to_tree(tuner)))


@pytest.fixture(scope="module")
def trained():
    tuners = [Tuner(SPACE, history=True, rng=seed) for seed in range(10)]
    for seed, tuner in enumerate(tuners):
        play(tuner, 200, seed)
    return tuners


@pytest.mark.parametrize(
    ("revision", "least"),
    [
        ({"parameters": SPACE | {"a": Real(0, 20, start=2)}}, 0),
        ({"parameters": SPACE | {"a": Real(0, 5, start=2)}}, cost(a=5, d=0.6)),
        ({"parameters": SPACE | {"b": Real(1, 10, log=True, start=2)}}, cost(b=10, d=0.6)),
        ({"parameters": SPACE | {"n": Integer(0, 40, step=5, start=30)}}, cost(n=10, d=0.6)),
        ({"parameters": SPACE | {"a": Real(1, 10, log=True, start=2)}}, 0),
        ({"parameters": SPACE | {"e": Real(0, 1)}}, 0),
        ({"parameters": SPACE | {"k": Real(0, 8, start=3)}}, 0),
        ({"parameters": SPACE | {"d": 0.5}}, cost()),
        ({"parameters": {name: p for name, p in SPACE.items() if name != "d"}}, cost()),
        ({"parameters": SPACE | {"c": Choice(["x", "w", "z", "y"])}}, 0),
        ({"parameters": SPACE | {"c": Choice(["x", "z"])}}, 0.3),
        ({"constraints": "n >= 2*a + 6"}, 8**2 / (12**2 + 6**2)),
        ({"limits": "m <= 9"}, 0),
    ],
)
def test_a_revision_saves_most_of_a_cold_start(trained, revision, least):
    warm = [play(tuner.revised(**revision), 40, 99) for tuner in trained]
    cold = [play(Tuner(**{"parameters": SPACE} | revision, rng=i), 40, 99) for i in range(10)]
    assert np.mean(warm) - least < (np.mean(cold) - least) / 3


def test_a_history_saves_most_of_a_cold_start(trained):
    warm, cold = [], []
    for seed, old in enumerate(trained):
        tuner = Tuner(SPACE, rng=seed)
        assert (tuner.add(old.history), tuner.rounds) == (200, 0)
        warm.append(play(tuner, 40, 99))
        cold.append(play(Tuner(SPACE, rng=seed), 40, 99))
    assert np.mean(warm) < np.mean(cold) / 3


def test_every_form_of_table_teaches_the_same(trained):
    rows, results = trained[0].history[:60], set()
    frame = pd.DataFrame(rows)
    for table in rows, frame, frame.to_dict("list"), frame.itertuples(), None:
        tuner = Tuner(SPACE, history=True, rng=0)
        for row in rows if table is None else ():
            tuner.add(row, row["loss"])
        assert tuner.add([] if table is None else table) == 60 * (table is not None)
        results.add(saved(tuner))
    assert len(results) == 1
    assert tuner.history == [row | dict.fromkeys(["ticket", "time", "duration"]) for row in rows]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        *[({name: x}, f"'{name}' is missing") for name in "ac" for x in (None, math.nan, pd.NA)],
        ({"a": ...}, "'a' is missing"),
        ({"a": "1"}, "'a' must be a number"),
        ({"n": math.inf}, "'n' must be finite"),
        ({"c": {1}}, "'c' must be a string"),
        ({"loss": None}, "'loss' is missing"),
        ({"loss": -math.inf}, "infinitely good"),
        ({"load": ...}, "lacks 'load'"),
        ({"m": "x"}, "measurement 'm'"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_added(fault, message):
    tuner = Tuner(SPACE, context="load", limits="m <= 1", history=True)
    good, before = ROW | {"loss": 1, "load": "high"}, saved(tuner)
    bad = {name: x for name, x in (good | fault).items() if x is not ...}
    with pytest.raises((TypeError, ValueError), match=f"row 1: .*{message}"):
        tuner.add([good, bad])
    assert saved(tuner) == before


@pytest.mark.parametrize(
    ("table", "message"),
    [(ROW, "needs a loss"), (ROW | {"loss": 1}, "one column"), ("a.csv", "a table is"),
     ({"a": [1, 2], "loss": [1]}, "has 2 rows"), ([3], "row 0: expected a mapping")],
)  # fmt: skip
def test_what_is_no_table_is_refused(table, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Tuner(SPACE).add(table)


def test_rows_that_the_model_cannot_use_are_only_in_the_history():
    tuner = Tuner(SPACE, constraints="n >= a", history=True, rng=0)
    usable = [{"a": 50.0}, {"n": 2.5}, {"b": 1e6}, {"k": None}]
    others = [{"c": "gone"}, {"c": [1]}, {"k": 4}, {"b": 0.0}]
    rows = [ROW | change | {"loss": 1.0} for change in usable + others]
    assert tuner.add(rows) == len(usable)
    assert [{name: row[name] for name in rows[0]} for row in tuner.history] == rows


@pytest.mark.parametrize("log", [False, True])
def test_rows_beyond_the_range_are_learnt_where_they_ran(log):
    tuner = Tuner({"x": Real(1, 10, log=log, start=2)}, maximize=True, rng=0)
    x = np.random.default_rng(0).uniform(3, 30, 100)
    tuner.add({"x": x, "loss": -((np.log(x / 6) if log else x - 6) ** 2)})
    assert tuner.recommend()["x"] == pytest.approx(6, abs=0.3)


def test_added_contexts_may_have_new_categories():
    tuner, best = Tuner({"x": Real(0, 10)}, context="region", rng=0), {"eu": 2, "us": 8, "za": 5}
    random = np.random.default_rng(0)
    for region, x in itertools.product(best, random.uniform(0, 10, 60).tolist()):
        tuner.add({"x": x}, (x - best[region]) ** 2 + random.normal(), context={"region": region})
    for region, x in best.items():
        assert tuner.recommend({"region": region})["x"] == pytest.approx(x, abs=1)


def test_a_moved_limit_keeps_its_measurements():
    tuner = Tuner(SPACE, limits="m <= 9", rng=0)
    play(tuner, 200)
    for limits in "m <= 6.5", "m >= 7.5":
        estimate, _, _ = tuner.revised(limits=limits).estimate_limits({"a": 7})["m"]
        assert estimate == pytest.approx(7, abs=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_a_tighter_limit_moves_the_recommendation_at_once(seed):
    def latency(params):
        return 2000 / params["a"] + 2000 / params["b"]

    space = {"a": Integer(4, 64, start=40), "b": Real(4, 64, start=40), "c": Choice(["bad", "ok"])}
    tuner, noise = Tuner(space, limits="p99 <= 250", rng=seed), np.random.default_rng(seed)
    for _ in range(200):
        trial = tuner.ask()
        cost = trial.params["a"] + trial.params["b"] + 3 * (trial.params["c"] == "bad")
        measured = {"p99": noise.normal(latency(trial.params), 5)}
        tuner.tell(trial, noise.normal(cost), measured=measured)
    found = tuner.revised(limits="p99 <= 180").recommend()
    assert 130 < latency(found) < 185
    assert found["c"] == "ok"


def test_the_step_limit_holds_into_a_narrower_range():
    for seed in range(10):
        tuner = Tuner({"x": Integer(0, 100, start=50, max_step=4)}, rng=seed)
        tuner.tell(tuner.ask(), 1)
        previous = tuner.ask().params["x"]
        narrow = tuner.revised({"x": Integer(0, previous - 3, max_step=4)})
        assert previous - 4 <= copy.copy(narrow).ask().params["x"] <= previous - 3


VARIANTS = {
    "a": [Real(0, 10), Real(-50, 3), Real(1, 9, log=True), Real(0, 9, step=0.3), Real(4, 4),
          Real(0, math.inf, start=1)],
    "n": [Integer(0, 40), Integer(20, 90, step=7, max_step=7), Integer(1, 9, log=True), 12],
    "c": [Choice(["x", "y"]), Choice(["z", "y", "w"]), "y", None],
    "e": [Real(0, 1), 0.5, None],
}  # fmt: skip
SPACES = st.fixed_dictionaries({name: st.sampled_from(each) for name, each in VARIANTS.items()})
LIMITS = [[], ["m <= 6"], ["1 <= m <= 8", "q >= 0"]]
STAGES = st.tuples(SPACES, st.booleans(), st.sampled_from(LIMITS), st.integers(0, 30))


def check_allowed(params, tuner):
    assert list(params) == list(tuner.parameters)
    for name, each in tuner.parameters.items():
        if isinstance(each, Range):
            assert each.low <= params[name] <= each.high
            steps = (params[name] - each.low) / each.step if each.step else 0
            assert steps == pytest.approx(round(steps))
        else:
            assert params[name] in getattr(each, "values", [each])
    assert not tuner.constraints or params["a"] + params["d"] <= 4.5


@pytest.mark.filterwarnings("ignore:no point has been found")
@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(STAGES, min_size=2, max_size=4), st.booleans(), st.booleans())
def test_any_sequence_of_revisions(stages, has_context, seeded):
    context, tuner, waiting, told = ["load"] * has_context, None, [], []
    for space, is_constrained, limits, rounds in stages:
        space = {name: p for name, p in space.items() if p is not None} | {"d": Real(0, 1)}
        is_constrained &= not space["a"].log
        options = {"constraints": ["a + d <= 4.5"] * is_constrained, "limits": limits}
        if tuner is None:
            tuner = Tuner(space, **options, context=context, seeded=seeded, history=True, rng=0)
        else:
            before, old, tuner = saved(tuner), tuner, tuner.revised(space, **options)
            assert saved(old) == before
            assert (repr(tuner.history), tuner.open_trials) == (repr(old.history), old.open_trials)
            tuner = pickle.loads(pickle.dumps(tuner))
        assert tuner.parameters == space
        for t in range(rounds):
            check_allowed(tuner.recommend(), tuner)
            trial = tuner.ask({"load": (t, "high")[t % 9 == 8]} if has_context else None)
            check_allowed(trial.params, tuner)
            waiting.append((trial, dict.fromkeys(["m", "q"][: len(limits)], trial.params["a"])))
            if len(waiting) > 3:
                trial, measured = waiting.pop(0)
                loss = cost(**trial.params)
                tuner.tell(trial, loss, measured=measured or None)
                told.append({"ticket": trial.ticket, "loss": loss} | trial.context | measured)
                told[-1] |= trial.params | ({"seed": trial.seed} if seeded else {})
    check_allowed(tuner.report().settings, tuner)
    assert (tuner.rounds, tuner.open_asks) == (len(told), len(waiting))
    for row, expected in zip(tuner.history, told, strict=True):
        shown = {name: x for name, x in row.items() if x == x and name not in ("time", "duration")}
        assert shown == expected
    assert sorted(row["ticket"] for row in told) == list(range(len(told)))


def test_no_change_gives_an_exact_copy(trained):
    assert trained[0].changes(dict(trained[0].parameters)) == []
    assert saved(trained[0].revised(trained[0].parameters)) == saved(trained[0])


def test_changes_are_put_in_words():
    tuner = Tuner({"x": Real(0, 1), "y": Integer(0, 9), "k": 1}, limits="m <= 1")
    assert tuner.changes(
        {"x": Real(0, 2), "k": 2, "z": Choice([1])}, constraints="x <= k", limits=[]
    ) == [
        "x was Real(0.0, 1.0), and is now Real(0.0, 2.0)",
        "the parameter y is dropped",
        "k was fixed at 1, and is now fixed at 2",
        "the parameter z is new: Choice([1])",
        "the constraint 'x <= k' is new",
        "the limit 'm <= 1' is dropped",
    ]


def test_parameters_cannot_be_changed_in_place():
    tuner = Tuner(SPACE, rng=0)
    parameters, before = tuner.parameters, saved(tuner)
    for name, arguments in [("__setitem__", ("k", 1)), ("pop", ("k",)), ("update", ({},))]:
        with pytest.raises(TypeError, match="revised"):
            getattr(parameters, name)(*arguments)
    assert pickle.loads(pickle.dumps(parameters)) == copy.deepcopy(parameters) == SPACE
    assert parameters | {"k": 4} == SPACE | {"k": 4}
    parameters["a"].high = 99
    parameters["c"].values.clear()
    assert saved(tuner) == before


def test_the_history_has_times_and_leaves_their_names_to_the_user(monkeypatch):
    clock = itertools.count(100.0, 2.5)
    monkeypatch.setattr(time, "time", lambda: next(clock))
    tuner = Tuner({"time": Real(0, 1), "k": 1}, history=True)
    trial = tuner.ask()
    tuner = copy.copy(tuner)
    tuner.tell(trial, 1, played={"k": 2})
    tuner.tell(tuner.ask(), 2, duration=7)
    first, second = tuner.history
    assert first == {"ticket": 0, "time": 0.5, "k": 2, "loss": 1, "_time": 102.5, "duration": 2.5}
    assert second["duration"] == 7


def test_the_columns_agree_with_the_rows(trained):
    tuner = trained[0].revised({"n": Real(0, 9), "c": Choice([None, [1], 2])})
    tuner.add({"n": 0.5, "c": None}, 1)
    tuner.add({"n": 1, "c": [1]}, 1)
    for name, column in tuner.history_columns.items():
        assert column.tolist() == [row.get(name) for row in tuner.history]
    assert [row["c"] for row in tuner.history[-2:]] == [None, [1]]
    assert trained[0].history_columns["n"].dtype == np.int64


def test_a_report_sees_the_told_trials_in_the_present_space(trained):
    tuner = trained[0].revised(SPACE | {"n": Integer(10, 40, step=2), "c": Choice(["z", "y"])})
    tuner.add(ROW, 1)
    expected = [
        [row["a"], row["b"], (row["n"] - 10) / 2, row["d"], "zy".index(row["c"])]
        for row in trained[0].history
        if row["c"] != "x"
    ]
    assert tuner._history.columns()["positions"].tolist() == expected


def test_a_damaged_history_is_refused(trained, tmp_path):
    tree = decode(saved(trained[0]))
    history, block = tree["history"], tree["history"]["blocks"]["0"]
    faults = [{"rows": block["rows"][:, 1:]}, {"rows": block["rows"] * 3}, {"columns": [[1, 2]]}]
    faults = [{"blocks": {"0": block | fault}} for fault in faults] + [{"text": np.zeros(1)}]
    trees = [tree | {"history": history | fault} for fault in faults]
    for each in [*trees, tree | {"notes": "[[[7, 1.0]], []]"}]:
        write(tmp_path / "tuner", each)
        with pytest.raises(ValueError, match="cannot load"):
            bco.load(tmp_path / "tuner")


def test_a_confirmation_compares_the_recommendation_with_the_start(trained):
    tuner = copy.copy(trained[0])
    pair = [tuner.recommend(), Tuner(SPACE).ask().params]
    tuner.confirm(10)
    for _ in range(5):
        assert [tuner.ask().params, tuner.ask().params] in (pair, pair[::-1])
