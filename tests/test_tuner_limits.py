"""`Tuner` with measured limits, step limits, open ranges and seeds."""

import copy
import itertools
import math
import pickle
import re
import warnings
from collections import Counter, namedtuple
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bcofast as bco
from bcofast import Choice, Integer, Real, Trial, Tuner
from bcofast.storage.archive import encode
from bcofast.tuning._grid import Grid
from bcofast.tuning._limits import Limits
from bcofast.tuning._space import Space

INF = math.inf


def limited(limits=("p99 <= 250", "success >= 0.99"), **options):
    return Tuner({"x": Real(0, 10, start=8)}, limits=limits, rng=0, **options)


def tune(tuner, system, rounds=200):
    """`system` gives the loss and the measurements. Returns every trial's values."""
    seen = []
    for _ in range(rounds):
        trial = tuner.ask()
        loss, measured = system(**trial.params)
        tuner.tell(trial, loss, measured=measured)
        seen.append(trial.params)
    return seen


def state(tuner):
    return b"".join(encode(tuner._to_tree()))


def reloaded(tuner, folder):
    tuner.save(folder / "state")
    return bco.load(folder / "state")


# The limits' text.


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("p99 <= 250", [("p99", 1, 250)]),
        ("250>p99", [("p99", 1, 250)]),
        ("success ≥ 0.99", [("success", -1, -0.99)]),
        ("0.4 <= load < 0.7", [("load", -1, -0.4), ("load", 1, 0.7)]),
        ("error-rate<1e-3", [("error-rate", 1, 0.001)]),
        ("-5 < latency.p99", [("latency.p99", -1, 5)]),
        ("seconds <= 2*60", [("seconds", 1, 120)]),
        ("req/s >= 100", [("req/s", -1, -100)]),
        ("top-1 >= 0.9", [("top-1", -1, -0.9)]),
        ("x-latency <= 3", [("x-latency", 1, 3)]),
        ("lambda/1000 - 1 <= 2", [("lambda", 1, 3000)]),
        ("-gain <= -2", [("gain", -1, -2)]),
    ],
)
def test_limits_become_upper_bounds_on_unshifted_quantities(text, expected):
    tuner = limited(text)
    assert tuner.limits == (text,)
    assert [limit[:3] for limit in tuner._limits.each] == expected
    assert tuner._learner.limits.tolist() == [bound for *_, bound in expected]


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ("p99 == 250", "give a band"),
        ("p99 = 250", "give a band"),
        ("p99 != 250", "one measured name with a number"),
        ("p99", "one measured name with a number"),
        ("p99 <= 250ms", "without its unit"),
        ("p99 <= 2 * p50", "both 'p99' and 'p50'"),
        ("1 <= 2", "nothing in it is measured"),
        ("x <= 5", "'x' is a parameter.*constraints="),
        ("x-x <= 5", "constraints="),
        ("hour <= 5", "'hour' is a feature of the context"),
        ("p99 <= 1e999", "finite numbers"),
        ("1e-90 * p99 <= 1e90", "at most 1e.100"),
        ("__import__('os').getcwd() <= 1", "not linear"),
        ("0.7 <= load <= 0.4", "contradict.*'load'"),
        ("1 <= load <= 1", "contradict"),
        (["a <= 1", "b >= 2", "a >= 2"], "contradict each other: 'a >= 2' and 'a <= 1'"),
        ([f"0 <= m{i} <= 1" for i in range(17)], "over 32 limits"),
        (itertools.repeat("a <= 1"), "over 32 limits"),
        ("loss <= 1", "its own 'loss'; rename that measurement"),
        ("seed <= 1", "its own 'seed'"),
    ],
)
def test_bad_limits_are_refused(limits, message):
    with pytest.raises(ValueError, match=message):
        limited(limits, context="hour", history=True, seeded=True)


@pytest.mark.parametrize("limits", [250, [250], {"p99": 250}, b"p99 <= 250"])
def test_limits_must_be_text(limits):
    with pytest.raises(TypeError, match='"p99 <= 250"'):
        limited(limits)


PIECES = ["a", "b.c", "d-e", "x", "1", "0", "2.5", "1e-3", "1e99", "é", "None", "\0", "\n", "'"]
PIECES += ["<=", ">=", "<", ">", "==", "=", "-", "+", "*", "/", "**", "(", ")", " ", ",", "#", "."]
SIDES = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join)


@settings(max_examples=400)
@given(st.text(max_size=20) | st.lists(SIDES, min_size=2, max_size=3).map(" <= ".join))
def test_any_text_is_read_or_refused_by_name(text):
    try:
        limits = Limits(text, {"x": Real(0, 1)}, ())
    except ValueError as error:
        assert repr(text) in str(error)  # noqa: PT017
    else:
        assert limits.each
        assert all(math.isfinite(each.bound) and each.name != "x" for each in limits.each)


@given(st.integers(-99, 99), st.integers(1, 99), st.sampled_from(["<", "<=", ">", ">="]), st.data())
def test_a_limit_means_what_its_text_says(top, bottom, relation, data):
    sides = data.draw(st.permutations(["a-b.c", f"{top}/{bottom}"]))
    limits, bound = Limits(relation.join(sides), {}, ()), top / bottom
    is_upper = (sides[0] == "a-b.c") == (relation[0] == "<")
    for value in bound - 0.001, bound + 0.001:
        is_kept = limits.signed({"a-b.c": value})[0] <= limits.bounds[0]
        assert is_kept == ((value < bound) == is_upper)


# Telling measurements.


@pytest.mark.parametrize(
    ("measured", "error", "message"),
    [
        (None, TypeError, "needs measured=.*'p99', 'success'"),
        ([212, 1], TypeError, "mapping or a pandas row"),
        ({"p99": 212}, ValueError, "lacks 'success'"),
        ({"p99": 212, "sucess": 1}, ValueError, "'sucess'.*did you mean 'success'"),
        ({"p99": 212, "success": 1, 7: 1}, ValueError, "has 7"),
        ({"p99": None, "success": 1}, TypeError, "'p99' is None"),
        ({"p99": "12", "success": 1}, TypeError, "'p99' must be one real number, not str"),
        ({"p99": np.str_("12"), "success": 1}, TypeError, "'p99'"),
        ({"p99": [1, 2], "success": 1}, TypeError, "'p99'"),
        ({"p99": 10**400, "success": 1}, ValueError, "'p99'"),
        ({"p99": -INF, "success": 1}, ValueError, "'p99' is -inf, which is infinitely good"),
        ({"p99": 212, "success": INF}, ValueError, "'success' is inf"),
    ],
)
def test_a_bad_measurement_is_named_and_changes_nothing(measured, error, message):
    tuner = limited(history=True)
    trial, before = tuner.ask(), state(tuner)
    with pytest.raises(error, match=message):
        tuner.tell(trial, 1, measured=measured, played={"x": 1})
    assert state(tuner) == before
    assert tuner.open_trials == [trial]


def test_a_plain_tuner_has_no_limits_or_seeds():
    tuner = limited(None)
    trial = tuner.ask()
    assert (tuner.limits, tuner.seeded, trial.seed) == ((), False, None)
    assert tuner.estimate_limits() == {}
    with pytest.raises(TypeError, match="takes no measurements"):
        tuner.tell(trial, 1, measured={"p99": 1})
    with pytest.raises(TypeError, match="seeded must be true or false"):
        limited(seeded=1)
    assert Trial({}, 1, {"a": 2}).context == {"a": 2}


def test_the_history_has_the_measurements_as_told():
    tuner = limited(history=True, maximize=True)
    for loss, measured in [
        (1, {"success": True, "p99": Decimal(212)}),
        (2, pd.Series({"success": np.False_, "p99": np.int64(7)})),
        (3, namedtuple("Row", "p99 success")(math.nan, 0.5)),
        (4, {"p99": INF, "success": -INF}),
        (math.nan, {"p99": 3}),
        (-INF, None),
    ]:
        tuner.tell(tuner.ask(), loss, measured=measured)
    table = pd.DataFrame(tuner.history)
    assert list(table) == ["ticket", "x", "loss", "p99", "success", "time", "duration"]
    np.testing.assert_array_equal(table["p99"], [212, 7, math.nan, INF, 3, math.nan])
    np.testing.assert_array_equal(table["success"], [1, 0, 0.5, -INF, math.nan, math.nan])


# Keeping the limits.


@pytest.mark.parametrize(
    ("text", "quantity"),
    [
        ("m <= 250", lambda x: 50 + 800 / max(x, 0.1)),
        ("m >= 40", lambda x: 10 * x),
        ("m >= -10", lambda x: 10 * x - 50),
        ("m <= -40", lambda x: -10 * x),
        ("40 <= m <= 90", lambda x: 10 * x),
    ],
)
def test_it_stops_at_the_limit_and_estimates_in_the_users_signs(text, quantity):
    tuner, normal = limited(text), np.random.default_rng(0).normal
    assert np.isnan(tuner.estimate_limits()["m"]).all()
    seen = tune(tuner, lambda x: (x + normal(0, 0.1), {"m": quantity(x) + normal()}))
    best = tuner.recommend()
    assert 3.95 < best["x"] < 4.5  # each limit binds at 4
    assert np.mean([params["x"] < 3.9 for params in seen]) < 0.1
    assert tuner.estimate_limits() == tuner.estimate_limits(best)
    for x in best["x"], 4.6:
        estimate, low, high = tuner.estimate_limits({"x": x})["m"]
        assert low < estimate < high
        assert estimate == pytest.approx(quantity(x), rel=0.03, abs=1)
    with pytest.raises(ValueError, match=r"x=11\.0 is outside"):
        tuner.estimate_limits({"x": 11})


def test_minus_infinity_is_unacceptable_under_a_lower_limit():
    tuner = limited("m >= 1")
    tune(tuner, lambda x: (x, {"m": 5 + x if x > 4 else -INF}))
    assert 4 < tuner.recommend()["x"] < 5


def test_a_limit_that_cannot_be_kept_warns_in_recommend_alone():
    tuner, normal = limited(["fine <= 99", "speed >= 20"]), np.random.default_rng(0).normal
    tune(tuner, lambda x: (x, {"fine": x + 1, "speed": x + normal(0, 0.1)}))
    with pytest.warns(RuntimeWarning, match="'speed >= 20'") as caught:
        assert tuner.recommend()["x"] > 9.5
    assert [each.filename for each in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        assert "limit fine <= 99\n  with the limit speed >= 20" in repr(tuner)
        assert tuner.estimate_limits()["speed"][2] < 20


def test_integers_and_a_choice_under_a_limit():
    def system(web, db, disk):
        latency = 1800 / web + 800 / db + {"ssd": 0, "hdd": 90, "nvme": -2}[disk]
        return web + db + {"ssd": 5, "hdd": 0, "nvme": 30}[disk], latency

    def noisy(**params):
        cost, latency = system(**params)
        return cost + normal(0, 0.5), {"p99": latency + normal()}

    disks, normal = ["nvme", "ssd", "hdd"], np.random.default_rng(0).normal
    sizes = {name: Integer(4, 64, start=50) for name in ("web", "db")}
    tuner = Tuner(sizes | {"disk": Choice(disks)}, limits="p99 <= 100", rng=0)
    seen = tune(tuner, noisy, 400)
    every = itertools.starmap(system, itertools.product(range(4, 65), range(4, 65), disks))
    cost, latency = system(**tuner.recommend())
    assert latency <= 100
    assert cost <= 1.1 * min(cost for cost, latency in every if latency <= 100)
    assert np.mean([system(**params)[1] > 100 for params in seen]) < 0.15


# Step limits.

STEPPED = {
    "a": Real(0, 10, start=4, max_step=0.3),
    "b": Real(0, INF, start=6, max_step=1),
    "n": Integer(1, 60, start=20, max_step=2),
    "m": Integer(0, 90, step=2, start=10, max_step=5),
    "s": Real(0, 5, step=0.1, start=1, max_step=0.3),
    "t": Real(0.01, 100, log=True, start=1, max_step=1.2),
    "k": Integer(1, 999, log=True, start=8, max_step=1.5),
}
RULES = {
    "a + b == 10": lambda a, b, **_: abs(a + b - 10) < 1e-11,
    "n + m == 30": lambda n, m, **_: n + m == 30,
    "a + n + 2*s <= 28": lambda a, n, s, **_: a + n + 2 * s <= 28,
    "t <= k": lambda t, k, **_: t <= k,
}


def is_within_steps(parameters, before, after):
    def is_near(each, old, new):
        if each.step:  # in decimal arithmetic
            old, new = Fraction(str(old)), Fraction(str(new))
        size = max(old / new, new / old) if each.log else abs(new - old)
        return size <= (Fraction(str(each.max_step)) if each.step else each.max_step)

    paced = [name for name, each in parameters.items() if getattr(each, "max_step", None)]
    return all(is_near(parameters[name], before[name], after[name]) for name in paced)


@settings(max_examples=40)
@given(
    rules=st.lists(st.sampled_from(list(RULES)), unique=True),
    has_context=st.booleans(),
    most_open=st.sampled_from([0, 3, 25]),
    failures=st.sampled_from([0, 0.1, 0.9]),
    seed=st.integers(0, 999),
)
def test_max_step_holds_between_all_asks(
    tmp_path_factory, rules, has_context, most_open, failures, seed
):
    random, features = np.random.default_rng(seed), ["load", "zone"] * has_context
    parameters = STEPPED | {"c": Choice(["p", "q"])}
    tuner = Tuner(parameters, constraints=rules, context=features, rng=seed)
    goals = {name: each.start * random.uniform(0.2, 4) for name, each in STEPPED.items()}
    previous, waiting, visited = tuner.recommend(), [], set()
    for turn in range(100):
        if turn == 50:
            tuner = reloaded(tuner, tmp_path_factory.mktemp("steps"))
        load = random.uniform(0.5, 2) if has_context else 1
        trial = tuner.ask({"load": load, "zone": str(turn // 20)} if has_context else None)
        assert is_within_steps(parameters, previous, trial.params)
        assert all(RULES[rule](**trial.params) for rule in rules)
        previous = trial.params
        visited.add(repr([previous[name] for name in STEPPED]))
        waiting.append((trial, sum((previous[n] / x - load) ** 2 for n, x in goals.items())))
        if len(waiting) > most_open:
            trial, loss = waiting.pop(random.integers(len(waiting)))
            loss = random.choice([math.nan, INF]) if random.random() < failures else loss
            if random.random() < 0.05:
                tuner.cancel(trial)
            else:
                tuner.tell(trial, loss)
    assert len(visited) > 10


@pytest.mark.parametrize(
    "parameter",
    [
        Integer(1, 100, log=True, max_step=1.5, start=1),
        Integer(1, 3, log=True, max_step=1.4, start=3),
        Integer(1, 100, log=True, max_step=1.05),
        Real(0.5, INF, log=True, step=0.5, max_step=1.4, start=1),
    ],
)
def test_a_factor_that_cannot_leave_the_start_is_refused(parameter):
    with pytest.raises(ValueError, match=r"'n' could never leave its start.*max_step"):
        Tuner({"n": parameter})


@pytest.mark.parametrize(("start", "factor"), [(1, 2), (2, 1.5), (10, 1.1), (100, 1.02)])
def test_a_factor_that_just_reaches_the_next_value_moves(start, factor):
    tuner = Tuner({"n": Integer(1, 100, log=True, max_step=factor, start=start)}, rng=0)
    tune(tuner, lambda n: (math.log(n / 70) ** 2, None))
    assert abs(tuner.recommend()["n"] - 70) <= 3


# Open ranges.


@pytest.mark.parametrize(
    ("parameter", "best"),
    [
        (Real(0, INF, start=10), 300),
        (Real(-INF, INF, start=1), -20),
        (Real(0, INF, log=True, start=10), 0.5),
        (Integer(1, INF, start=10), 200),
    ],
)
def test_an_open_range_reaches_beyond_its_start(parameter, best, tmp_path):
    tuner = Tuner({"x": parameter}, rng=0)
    tune(tuner, lambda x: ((x / best - 1) ** 2, None), 300)
    assert tuner.recommend()["x"] == pytest.approx(best, rel=0.2)
    assert reloaded(tuner, tmp_path).parameters == {"x": parameter}


def test_an_open_range_needs_a_start():
    with pytest.raises(ValueError, match="'x' has an open range, so it needs a start"):
        Tuner({"x": Real(0, INF)})


@pytest.mark.parametrize("size", [1, 1e7, 1e14, 1e30])
def test_an_equality_holds_far_out_on_an_open_range(size):
    space = Space({name: Real(0, INF, start=1) for name in "abc"}, "0.3*a + 0.7*b == c")
    grid = Grid(space.program, space.inner_position(space.region))
    for a, b in size * np.random.default_rng(0).uniform(1, 2, (30, 2)):
        target = np.array([a, b, 0.3 * a + 0.7 * b])
        np.testing.assert_allclose(grid.nearest(target), target, rtol=1e-12)
        a, b, c = grid.nearest(target * [1, 1, 1 + 1e-8])
        assert 0.3 * a + 0.7 * b == pytest.approx(c, rel=1e-12)


# Seeds.


def test_seeds_count_up_and_stay_with_their_trials(tmp_path):
    tuner = limited((), seeded=True, history=True)
    trials = [tuner.ask() for _ in range(40)]
    seeds = [trial.seed for trial in trials]
    assert seeds[0] == 0
    assert {*np.diff(seeds)} == {0, 1}
    assert {*map(type, seeds)} == {int}
    for trial in trials[:19:-1]:
        tuner.tell(trial.ticket, trial.params["x"])
    for each in tuner, reloaded(tuner, tmp_path):
        assert each.seeded
        assert each.open_trials == trials[:20]
        assert [row["seed"] for row in each.history] == seeds[:19:-1]


def test_seeds_cancel_the_noise_that_trials_share():
    tuner, uses = limited((), seeded=True), Counter()
    for _ in range(300):
        trial = tuner.ask()
        uses[trial.seed] += 1
        shift, offset = np.random.default_rng(trial.seed).normal(0, [0.3, 1000])
        tuner.tell(trial, (trial.params["x"] - 3 - shift) ** 2 + offset)
    assert tuner.recommend()["x"] == pytest.approx(3, abs=0.5)
    assert len(uses) > 20


# Everything at once.

SERVICE = {
    "web": Integer(4, 64, start=40, max_step=4),
    "db": Integer(4, 64, start=40, max_step=4),
    "timeout": Real(0, INF, start=100, max_step=30),
    "policy": Choice(["lru", "lfu"]),
}


def serve(web, db, timeout, policy, load, region):
    cost = web + db + ((timeout - 200) / 50) ** 2 + 5 * (policy == "lru")
    return cost, load / web + load / db + 2 * (region == "eu"), 1 - 0.5 / (10 + timeout)


def operate(tuner, turns):
    """Three trials stay open, and some fail. New regions come late."""
    trials = []
    for turn in turns:
        region = ["eu", "us", "asia", "africa"][turn % (2 + turn // 150)]
        trials.append(tuner.ask({"load": 800 + 200 * math.sin(turn), "region": region}))
        if tuner.open_asks > 3:
            trial = tuner.open_trials[turn % 2]
            cost, p99, success = serve(**trial.params, **trial.context)
            shared = np.random.default_rng(trial.seed).normal()
            own = np.random.default_rng([1, turn]).normal(0, [0.3, 1, 1e-4])
            measured = {"p99": p99 + own[1], "success": success + own[2]}
            loss = cost + 3 * shared + own[0] if turn % 37 else math.nan
            tuner.tell(trial, loss, measured=measured)
    return trials


def service_tuner():
    return Tuner(
        SERVICE,
        constraints="web + db <= 100",
        limits=["p99 <= 80", "success >= 0.99"],
        context=["load", "region"],
        seeded=True,
        history=True,
        rng=0,
    )


def test_everything_together_and_saved_in_the_middle(tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 5.0)
    tuner = service_tuner()
    trials = operate(tuner, range(200))
    copies = [reloaded(tuner, tmp_path), pickle.loads(pickle.dumps(tuner)), copy.copy(tuner)]
    trials += operate(tuner, range(200, 400))
    for each in copies:
        each.estimate_limits()  # reading must not change what follows
        assert operate(each, range(200, 400)) == trials[200:]
        assert state(each) == state(tuner)
        assert repr(each.history) == repr(tuner.history)
    for before, after in itertools.pairwise(trials):
        assert is_within_steps(SERVICE, before.params, after.params)
        assert after.params["web"] + after.params["db"] <= 100
        assert after.seed - before.seed in (0, 1)
    columns = ["ticket", "seed", "load", "region", *SERVICE, "loss", "p99", "success"]
    assert list(tuner.history[0]) == [*columns, "time", "duration"]
    assert all(row["seed"] == trials[row["ticket"]].seed for row in tuner.history)
    assert re.search("with seeds.*success >= 0.99", repr(tuner), re.DOTALL)


def test_everything_together_finds_the_least_cost_within_the_limits():
    tuner = service_tuner()
    operate(tuner, range(400))
    for load in 650, 950:
        context = {"load": load, "region": "us"}
        cost, p99, success = serve(**tuner.recommend(context), **context)
        assert cost < 1.3 * load / 20  # the least has web = db = load / 40
        assert p99 < 84
        estimates = tuner.estimate_limits(context=context)
        assert estimates["p99"][0] == pytest.approx(p99, rel=0.1)
        assert estimates["success"][0] == pytest.approx(success, abs=0.002)
