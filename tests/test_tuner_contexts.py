"""How a tuner reads, encodes and keeps contexts."""

import collections
import copy
import datetime as dt
import enum
import json
import math
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bcofast as bco
from bcofast.storage.archive import encode, read, write
from bcofast.tuning._context import MOST_CATEGORIES, PROMPT_CATEGORIES, Columns

Colour = enum.Enum("Colour", {"RED": "red", "BLUE": 2})
Tier = enum.IntEnum("Tier", ["FREE"])
PARAMETERS = {
    "a": bco.Integer(0, 20, start=5),
    "b": bco.Integer(0, 20),
    "x": bco.Real(0, 10),
    "mode": bco.Choice(["p", "q"]),
}


def new_tuner(context=("load", "region"), rng=0, **options):
    constraints = ["a + b == 20", "a + x <= 12"]
    return bco.Tuner(PARAMETERS, constraints=constraints, context=context, rng=rng, **options)


def context_at(t):
    """Regions keep coming, and many are seen twice."""
    return {"load": None if t % 7 == 0 else 100.0 + t % 13, "region": f"r{t // 3 + t % 2}"}


def play(tuner, times):
    """Leaves three trials open."""
    trials = []
    for t in times:
        trials.append(tuner.ask(context_at(t)))
        if tuner.open_asks > 3:
            oldest = tuner.open_trials[0]
            tuner.tell(oldest, (oldest.params["a"] - 9) ** 2 - oldest.params["x"] + math.sin(t))
    return trials


def saved(tuner):
    return b"".join(encode(tuner._to_tree()))


def rows(tuner):
    """The contexts that the learner has: the observations', and then the open asks'."""
    state = tuner._learner._state()
    both = np.vstack([state["observations"]["actions"], state["tickets"]["memos"][:, :-1]])
    return both[:, len(PARAMETERS) :]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *((x, 3.0) for x in (3, np.int8(3), np.float32(3), Decimal(3), Fraction(3), np.array(3))),
        (-1e100, -1e100),
        (dt.datetime(1970, 1, 2, 0, 0, 1), 86401.0),
        (dt.datetime(1970, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=1))), -3600.0),
        (dt.date(1970, 1, 2), 86400.0),
        (dt.timedelta(milliseconds=1500), 1.5),
        (np.datetime64("1970-02"), 31 * 86400.0),
        (np.datetime64(1_500_000_000, "ns"), 1.5),
        (np.timedelta64(2, "m"), 120.0),
        (pd.Timestamp("1970-01-02"), 86400.0),
        (pd.Timestamp("1970-01-02T01:00+01:00"), 86400.0),
        (pd.Timedelta(minutes=2), 120.0),
        ("12", "12"),
        ("", ""),
        (np.str_("eu"), "eu"),
        (False, False),
        (np.True_, True),
        (Colour.RED, "red"),
        (Colour.BLUE, "BLUE"),
        (Tier.FREE, "FREE"),
        *((x, None) for x in (None, math.nan, np.float32("nan"), Decimal("sNaN"), pd.NA, pd.NaT)),
        *((x, None) for x in (np.datetime64("NaT", "s"), np.timedelta64("NaT", "s"), np.ma.masked)),
    ],
    ids=repr,
)
def test_values_are_read(value, expected):
    found = new_tuner("load").ask({"load": value}).context["load"]
    assert (type(found), found) == (type(expected), expected)


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the zone cannot be set")
def test_the_machines_time_zone_does_not_matter(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XXX-9")
        time.tzset()
        trial = new_tuner("at").ask({"at": dt.datetime(1970, 1, 2)})
    time.tzset()
    assert trial.context == {"at": 86400}


def test_rows_are_read_by_name():
    frame = pd.DataFrame({"other": [[1]], "region": ["eu"], "load": [3]})
    for row in frame.iloc[0], next(frame.itertuples()), frame.to_dict("records")[0]:
        assert list(new_tuner().ask(row).context.items()) == [("load", 3), ("region", "eu")]


@pytest.mark.parametrize(
    "value",
    [
        *(math.inf, -1e101, 10**400, Decimal("1e400"), Fraction(10**400), np.float32("inf")),
        *(1j, b"eu", [1], {}, np.ones(2), dt.time(1), np.timedelta64(1, "M"), pd.Series([1])),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_bad_value_is_named_and_changes_nothing(value):
    tuner = new_tuner(["region", "load"])
    play(tuner, range(5))
    before = saved(tuner)
    for call in tuner.ask, tuner.recommend:
        with pytest.raises((TypeError, ValueError), match="'load'"):
            call({"region": "new", "load": value})
    assert saved(tuner) == before


def test_a_context_must_match_the_tuner():
    for lacking in {"load": 1}, collections.defaultdict(float, load=1), pd.Series({"load": 1}):
        with pytest.raises(ValueError, match="lacks 'region'"):
            new_tuner().ask(lacking)
    for unnamed in None, [1, "eu"], np.ones(2), "eu":
        with pytest.raises(TypeError, match=r"needs a context.*'load', 'region'"):
            new_tuner().ask(unnamed)
    plain = new_tuner(())
    for call in plain.ask, plain.recommend:
        with pytest.raises(TypeError, match="takes no context"):
            call({"load": 1})
    assert plain.ask().context == {}
    assert "context" not in plain._to_tree()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["load", 1], "strings"),
        (3, "strings"),
        (["load", "load"], "'load' twice"),
        ([f"f{i}" for i in range(1001)], "limit is 1,000"),
        (["a"], "'a' names both"),
        (["loss"], "its own 'loss'"),
    ],
)
def test_names_are_checked(names, message):
    with pytest.raises((TypeError, ValueError), match=message):
        new_tuner(names, history=True)


def test_numbers_need_no_spare_columns():
    context = {f"f{i}": i for i in range(300)}
    tuner = new_tuner(context)
    learner = tuner._learner
    tuner.tell(tuner.ask(context | {"f7": None}), 1)
    tuner.ask(context)
    assert tuner.context == tuple(context)
    assert tuner._learner is learner
    assert learner.context_size == 300


VALUES = st.none() | st.booleans() | st.sampled_from([0.0, 1.0, -2.5, *"abcde"])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(VALUES, VALUES, VALUES), min_size=1, max_size=14), st.integers(0, 14))
def test_old_rows_mean_the_same_after_columns_are_added(contexts, told):
    tuner = new_tuner(list("uvw"))
    for t, values in enumerate(contexts):
        trial = tuner.ask(dict(zip("uvw", values, strict=True)))
        if t < told:
            tuner.tell(trial, t)
    owners, found = tuner._columns.to_tree()["owners"], rows(tuner)
    for name, values in zip("uvw", zip(*contexts, strict=True), strict=True):
        for category in {x for x in values if isinstance(x, str | bool)}:
            expected = [x == category and not isinstance(x, float) for x in values]
            np.testing.assert_array_equal(found[:, owners.index((name, category))], expected)
        numbers = [x if isinstance(x, float) else math.nan for x in values]
        if not np.isnan(numbers).all():
            np.testing.assert_array_equal(found[:, owners.index((name, None))], numbers)
    spare = found[:, [owner is None for owner in owners]]
    np.testing.assert_array_equal(spare, np.broadcast_to(spare[0], spare.shape))


def test_growth_is_geometric_and_keeps_trials_and_constraints():
    tuner, widths, trials = new_tuner(), set(), []
    tuner.tell(tuner.ask(context_at(0)), math.nan)
    for t in range(1, 90):
        trials += play(tuner, [t])
        widths.add(tuner._learner.context_size)
        for params in trials[-1].params, tuner.recommend(context_at(t)):
            assert params["a"] + params["b"] == 20
            assert params["a"] + params["x"] <= 12
    assert sorted(widths) == [4, 6, 10, 18, 34]
    assert [trial.ticket for trial in trials] == list(range(1, 90))
    assert (tuner.rounds, tuner.failed, tuner.open_trials) == (87, 1, trials[-3:])
    assert play(new_tuner(), range(30)) == play(new_tuner(), range(30))
    assert play(new_tuner(), range(30))[-5:] != play(new_tuner(rng=1), range(30))[-5:]


def test_an_id_takes_few_columns_and_little_memory():
    tuner = new_tuner(["id", "region"])
    for t in range(600):
        trial = tuner.ask({"id": f"request {t}", "region": f"r{t % 12}" if t > 300 else None})
        tuner.tell(trial, 1) if t % 2 else tuner.cancel(trial)
    tree = json.loads(tuner._to_tree()["context"])
    counts = collections.Counter(owner[0] for owner in tree["owners"] if owner)
    assert counts == {"id": PROMPT_CATEGORIES, "region": 12}
    assert (len(tree["waiting"][0]), tree["trials"]) == (MOST_CATEGORIES, [])


@pytest.mark.parametrize(("features", "taken"), [(1, MOST_CATEGORIES), (12, 999), (999, 999)])
def test_columns_are_limited_and_each_feature_has_one(features, taken):
    names = [f"f{i}" for i in range(features)]
    columns = Columns((*names, "late"))
    for t in range(2 * MOST_CATEGORIES + 10):
        context = dict.fromkeys(names, str(t // 2))
        columns = columns.including(columns.encode(context)[1])
        row, unplaced = columns.encode(context)
        columns.remember(unplaced)
    assert len(row) <= 1000
    assert np.nansum(row) == 0
    assert sum(map(bool, columns.to_tree()["owners"])) == taken
    columns = columns.including([("late", None)])
    assert np.nansum(columns.encode({"late": 5.0})[0]) == 5


def test_an_ask_that_the_learner_refuses_changes_nothing(monkeypatch):
    def refuse(*_):
        raise RuntimeError("too many asks are open")

    tuner = new_tuner()
    play(tuner, range(1))
    before = saved(tuner)
    monkeypatch.setattr(type(tuner), "_ask", refuse)
    with pytest.raises(RuntimeError):
        tuner.ask({"load": 1, "region": "new"})
    assert saved(tuner) == before


def test_recommending_changes_nothing():
    tuner, twin = new_tuner(), new_tuner()
    for t in range(50):
        assert play(tuner, [t]) == play(twin, [t])
        assert tuner.recommend({"load": 1, "region": "new"}).keys() == tuner.recommend().keys()
    assert saved(tuner) == saved(twin)
    assert "typical context of load, region" in repr(tuner)


def test_history_and_played_keep_the_context_of_the_ask(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 5.0)
    tuner = new_tuner(history=True)
    first, second, third = (tuner.ask({"load": t, "region": "eu"}) for t in range(3))
    second.context["load"] = 99
    tuner.tell(np.int64(second.ticket), 2, played={"a": 1, "b": 19})
    tuner.cancel(third)
    tuner.tell(first, 3)
    played, times = second.params | {"a": 1, "b": 19}, {"time": 5, "duration": 0}
    assert copy.deepcopy(tuner).history == [
        {"ticket": 1, "load": 1, "region": "eu", **played, "loss": 2} | times,
        {"ticket": 0, "load": 0, "region": "eu", **first.params, "loss": 3} | times,
    ]
    assert rows(tuner).tolist() == [[1, 1], [0, 1]]


@pytest.mark.parametrize("history", [False, True])
@pytest.mark.parametrize("rounds", [0, 2, 28])
def test_copies_continue_bit_for_bit(rounds, history, tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 5.0)
    tuner = new_tuner(history=history)
    play(tuner, range(rounds))
    tuner.save(tmp_path / "tuner")
    copies = [bco.load(tmp_path / "tuner"), pickle.loads(pickle.dumps(tuner)), copy.deepcopy(tuner)]
    open_trials, expected = tuner.open_trials, play(tuner, range(rounds, 70))
    for other in copies:
        assert other.open_trials == open_trials
        assert play(other, range(rounds, 70)) == expected
        assert saved(other) == saved(tuner)


def test_a_new_process_continues_without_pandas(tmp_path):
    script = """
import json, sys, bcofast
tuner = bcofast.load(sys.argv[1])
print([tuner.open_trials, *map(tuner.ask, json.loads(sys.argv[2]))])
assert "pandas" not in sys.modules
"""
    tuner, contexts = new_tuner(), [context_at(t) for t in range(28, 60)]
    play(tuner, range(28))
    tuner.save(tmp_path / "tuner")
    command = [sys.executable, "-c", script, tmp_path / "tuner", json.dumps(contexts)]
    output = subprocess.check_output(command, text=True)
    assert output.strip() == repr([tuner.open_trials, *map(tuner.ask, contexts)])


def test_malformed_contexts_are_refused(tmp_path):
    path, tuner = tmp_path / "tuner", new_tuner(history=True)
    play(tuner, range(6))
    tuner.save(path)
    tree, _ = read(path)
    good = json.loads(tree["context"])
    owners, trials = good["owners"], good["trials"]
    faults = [{key: bad} for key in good for bad in (None, 3, "x", [], [[]], {"x": 1})]
    faults += [{"names": ["load", "a"]}, {"waiting": [[1], []]}]
    faults += [{"owners": bad} for bad in (owners[:-1], owners[::-1], owners + [None] * 1000)]
    for bad in owners[1], ["other", "x"], ["load", 1.5], ["load"]:
        faults.append({"owners": [*owners[:-1], bad]})
    for bad in [99, [1, "x"]], [0, [1]], [0, [math.inf, "x"]], [0, [[], "x"]], [0, "xy"]:
        faults.append({"trials": [bad, *trials[1:]]})
    for text in None, "{", "null", "[]", *(json.dumps(good | fault) for fault in faults):
        write(path, tree | {"context": text})
        with pytest.raises(ValueError, match="cannot load"):
            bco.load(path)


def test_threads_lose_nothing_while_columns_are_added():
    tuner = new_tuner(history=True)

    def work(t):
        trial = tuner.ask({"load": t, "region": f"r{t // 8}"})
        tuner.recommend(trial.context)
        assert trial in tuner.open_trials
        if t % 40 == 0:
            copy.deepcopy(tuner)
        tuner.tell(trial, t) if t % 4 else tuner.cancel(trial)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(200)))
    finally:
        sys.setswitchinterval(interval)
    assert (tuner.rounds, tuner.open_asks) == (150, 0)
    assert all(row["load"] == row["loss"] for row in tuner.history)
