"""`Tuner`: what it plays, what it learns, and what it refuses."""

import copy
import itertools
import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bcofast as bco
from bcofast import Choice, Integer, Real, Tuner


def tune(tuner, loss, rounds=300, noise=0.0, seed=0):
    """Every trial's values, and then the recommendation."""
    random, seen = np.random.default_rng(seed), []
    for _ in range(rounds):
        trial = tuner.ask()
        seen.append(trial.params)
        tuner.tell(trial, loss(**trial.params) + noise * random.standard_normal())
    return [*seen, tuner.recommend()]


def test_values_are_plain_and_start_where_asked():
    parameters = {
        "n": Integer(np.int64(2), 20, step=3, start=8),
        "host": "db1",
        "rate": Real(1e-4, 0.2, log=True, start=np.float64(0.01)),
        "share": Real(0, 1, step=0.1, start=0.3),
        "size": Integer(1, 10**6, log=True, start=1000),
        "mode": Choice([True, 1, None, "a", [1, 2]], start=None),
    }
    tuner = Tuner(parameters, rng=0)
    start = {"n": 8, "host": "db1", "rate": 0.01, "share": 0.3, "size": 1000, "mode": None}
    assert tuner.recommend() == start
    seen = tune(tuner, lambda **_: 0, noise=1)
    assert list(seen[0].items()) == list(start.items())
    for params in seen:
        assert list(map(type, params.values()))[:5] == [int, str, float, float, int]
        assert params["n"] in range(2, 21, 3)
        assert params["share"] == round(params["share"], 1)
    assert {repr(params["mode"]) for params in seen} == {"True", "1", "None", "'a'", "[1, 2]"}


def test_a_trial_may_be_edited_freely():
    tuner = Tuner({"layers": Choice([[1], [1, 2]]), "options": {"a": 1}}, rng=0)
    params = tuner.ask().params
    params["layers"].append(9)
    params["options"].clear()
    assert tuner.recommend() == {"layers": [1], "options": {"a": 1}}


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("seed", range(3))
def test_learns_a_mixed_space(noise, seed):
    def loss(web, db, timeout, policy, k):
        delay = 18 / web + 8 / db + math.log(timeout / 20) ** 2 / 10
        return delay + {"lru": 0.3, "lfu": 0, "fifo": 0.5}[policy] + (k - 3) ** 2 / 5

    parameters = {
        "web": Integer(5, 90, start=30),
        "db": Integer(5, 90, start=30),
        "timeout": Real(1, 1000, log=True, start=100),
        "policy": Choice(["lru", "lfu", "fifo"]),
        "k": Integer(1, 4, start=1),
    }
    tuner = Tuner(parameters, constraints=["web + db <= 100"], rng=seed)
    first, *trials, best = tune(tuner, loss, 600, noise, seed)
    assert (best["policy"], best["k"]) == ("lfu", 3)
    assert loss(**best) < 0.52  # the least is 0.5, at 60 and 40
    assert np.mean([loss(**params) - 0.5 for params in trials]) < 0.06 * (loss(**first) - 0.5)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("size", [2, 5, 12])
def test_finds_the_best_choice_and_stays_there(size, noise):
    for best in range(size):
        losses = np.roll(np.r_[0, np.linspace(0.3, 1, size - 1)], best)
        tuner = Tuner({"c": Choice(range(size))}, rng=best)
        seen = tune(tuner, lambda c, losses=losses: losses[c], 400, noise)
        assert seen[-1] == {"c": best}
        assert seen[-100:].count({"c": best}) > 85


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_value_that_always_fails_is_seldom_tried(bad):
    tuner = Tuner({"c": Choice(["ok", "broken", "best"]), "x": Real(0, 1)}, rng=0)
    levels = {"ok": 1, "broken": bad, "best": 0}
    seen = tune(tuner, lambda c, x: levels[c] + (x - 0.3) ** 2, 500, 0.05)
    assert seen[-1]["c"] == "best"
    assert Counter(params["c"] for params in seen)["broken"] < 35


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("seed", range(4))
def test_a_generous_upper_bound_does_no_harm(seed, noise):
    def loss(n, x, c):
        return 100 / n + n / 4 + 20 * (x - 0.2) ** 2 + 2 * (c == "a")

    parameters = {"n": Integer(1, 100_000, start=10), "x": Real(0, 1), "c": Choice(["a", "b"])}
    assert loss(**tune(Tuner(parameters, rng=seed), loss, 600, noise, seed)[-1]) < 10.3


@pytest.mark.parametrize("bad", [math.inf, math.nan])
@pytest.mark.parametrize("waiting", [1, 5])
def test_an_optimum_against_values_that_crash_is_approached_from_the_safe_side(bad, waiting):
    def loss(web, db, timeout):
        return bad if web > 45 else 1800 / web + 800 / db + math.log(timeout / 20) ** 2

    count = Integer(5, 90, start=20)
    parameters = {"web": count, "db": count, "timeout": Real(1, 1000, log=True, start=100)}
    gaps = []
    for seed in range(20):
        tuner = Tuner(parameters, constraints=["web + db <= 100"], rng=seed)
        random, trials = np.random.default_rng(seed), [tuner.ask() for _ in range(waiting - 1)]
        for t in range(500):
            trials.append(tuner.ask())
            trial = trials.pop(random.integers(waiting))
            tuner.tell(trial, loss(**trial.params) * random.lognormal(0, 0.02))
            if t >= 300 and t % 5 == 0:
                gaps.append(loss(**tuner.recommend()) - loss(45, 55, 20))
    assert np.mean(gaps) < 3


def test_a_region_that_always_fails_is_left():
    failed = []
    for seed in range(10):
        tuner = Tuner({"x": Integer(0, 100, start=30), "y": Real(0, 100)}, rng=seed)

        def loss(x, y):
            return math.nan if x > 60 else (x - 80) ** 2 + (y - 20) ** 2

        assert 50 < tune(tuner, loss, 200, 5, seed)[-1]["x"] <= 61
        failed.append(tuner.failed)
    assert max(failed) < 50


@pytest.mark.parametrize("seed", range(5))
def test_a_start_deep_in_a_region_that_fails_is_left(seed):
    def loss(x, y):
        return math.nan if x > 0.2 else (x - 0.1) ** 2 + (y - 0.7) ** 2

    tuner = Tuner({"x": Real(0, 1), "y": Real(0, 1)}, rng=seed)
    assert loss(**tune(tuner, loss, 300, 0.01, seed)[-1]) < 0.02


@pytest.mark.parametrize("seed", range(5))
def test_an_outage_at_the_start_does_not_lose_the_start(seed):
    tuner = Tuner({"x": Real(0, 1, start=0.3), "y": Real(0, 1, start=0.6)}, rng=seed)
    tune(tuner, lambda x, y: math.nan, 50)
    assert tuner.recommend() == {"x": 0.3, "y": 0.6}
    assert {"x": 0.3, "y": 0.6} in tune(tuner, lambda x, y: x + y, 40)[:-1]


@pytest.mark.parametrize("seed", range(3))
def test_an_outage_or_random_failures_are_not_blamed_on_the_values(seed):
    tuner, random = Tuner({"x": Real(0, 1), "y": Real(0, 1)}, rng=seed), np.random.default_rng(seed)
    flaky = tune(tuner, lambda x, y: math.nan if random.random() < 0.4 else (x - 0.2) ** 2 + y)
    assert list(flaky[-1].values()) == pytest.approx([0.2, 0], abs=0.01)
    assert tune(tuner, lambda x, y: math.nan, 100)[-1] == pytest.approx(flaky[-1], abs=1e-3)


def test_maximize_mirrors_minimize():
    def loss(x, n):
        return math.inf if x > 0.9 else (x - 0.3) ** 2 + abs(n - 2)

    parameters = {"x": Real(0, 1), "n": Integer(0, 9)}
    upwards = Tuner(parameters, maximize=True, rng=0)
    assert tune(upwards, lambda **p: -loss(**p)) == tune(Tuner(parameters, rng=0), loss)
    with pytest.raises(ValueError, match="infinitely good"):
        upwards.tell(upwards.ask(), math.inf)


def test_learns_from_what_was_really_played():
    tuner = Tuner({"x": Real(0, 10), "y": Real(0, 10)}, constraints="x <= y", history=True, rng=0)
    for x in np.tile(np.linspace(0, 5, 6), 20):
        trial = tuner.ask()
        y = max(x, trial.params["y"])
        tuner.tell(trial, (x - 2) ** 2 + (y - 7) ** 2, played={"x": x, "y": y})
        assert tuner.history[-1]["x"] == x
    np.testing.assert_allclose(list(tuner.recommend().values()), [2, 7], atol=0.1)
    trial = tuner.ask()
    for played, cause in [({"x": 11}, "outside"), ({"z": 1}, "not a param"), ({"y": 0}, "x <= y")]:
        with pytest.raises(ValueError, match=cause):
            tuner.tell(trial, 1, played=played)
    assert tuner.open_trials == [trial]


def test_a_trial_from_another_tuner_is_refused():
    ours, other = (Tuner({"x": Real(0, 1)}, rng=seed) for seed in (0, 1))
    (_, own), (_, foreign) = ([tuner.ask(), tuner.ask()] for tuner in (ours, other))
    with pytest.raises(ValueError, match="from another tuner"):
        ours.tell(foreign, 1)
    own.params.clear()
    ours.tell(own, 1)
    assert (ours.rounds, ours.open_asks) == (1, 1)


def test_history_and_open_trials_survive_saving(tmp_path):
    tuner = Tuner({"x": Real(0, 1), "c": Choice(["a", "b"]), "k": 3}, history=True, rng=0)
    trials = [tuner.ask() for _ in range(4)]
    for trial, loss in zip(trials[:0:-1], [0.5, math.nan, math.inf], strict=True):
        tuner.tell(trial, loss)
    tuner.save(tmp_path / "state")
    for each in (tuner, bco.load(tmp_path / "state"), copy.deepcopy(tuner)):
        table = pd.DataFrame(each.history)
        assert list(table) == ["ticket", "x", "c", "k", "loss", "time", "duration"]
        np.testing.assert_array_equal(table["loss"], [0.5, math.nan, math.inf])
        assert table.iloc[0, :4].to_dict() == {"ticket": 3, **trials[3].params}
        assert each.open_trials == trials[:1]
        assert each.parameters == tuner.parameters
    with pytest.raises(RuntimeError, match="history=True"):
        Tuner({"x": Real(0, 1)}).history  # noqa: B018


def test_repr_shows_the_space_and_the_recommendation():
    parameters = {
        "n": Integer(1, 9, start=2),
        "t": Real(1, 9, log=True),
        "c": Choice(["a"]),
        "k": 3,
    }
    assert repr(Tuner(parameters, constraints=["n <= 2*k"])).splitlines() == [
        "<Tuner, minimising: 0 rounds, 0 failed, 0 open",
        "  n = 2 in Integer(1, 9, start=2)",
        "  t = 3 in Real(1.0, 9.0, log=True)",
        "  c = 'a' in Choice(['a'])",
        "  k = 3 (fixed)",
        "  subject to n <= 2*k>",
    ]


SHARES = {name: Real(0, 1) for name in "abcd"}
COUNTS = {name: Integer(0, 100) for name in "abcd"}
CASES = {
    "a + b + c + d == 100": (COUNTS, lambda a, b, c, d: a + b + c + d == 100),
    "37*a + 101*b == 5000; c < d": (
        COUNTS,
        lambda a, b, c, d: (37 * a + 101 * b == 5000) & (c < d),
    ),
    "a == 2*b; b + c == 3*d + 1": (COUNTS, lambda a, b, c, d: a == 2 * b and b + c == 3 * d + 1),
    "0.1*a + b/3 <= 7.25": (COUNTS, lambda a, b, c, d: 3 * a + 10 * b <= 217.5),
    "a <= b <= c; a + b + c + d <= 1": (
        SHARES,
        lambda a, b, c, d: a <= b <= c and a + b + c + d <= 1 and d + c + b + a <= 1,
    ),
    "a + b + c == 1; a < b": (SHARES, lambda a, b, c, d: abs(a + b + c - 1) < 1e-12 and a < b),
    "a <= b; b <= a": (SHARES, lambda a, b, c, d: abs(a - b) < 1e-12),
    "a + 0.5*b + c <= 10; a + b + d == 12.5": (
        {"a": Integer(0, 10), "b": Real(0, 8), "c": Real(0, 3, step=0.25), "d": Real(0, 1)},
        lambda a, b, c, d: a + 0.5 * b + c <= 10 and abs(a + b + d - 12.5) < 1e-11,
    ),
    "a + b + c == 7.5; a - b + 2*d == 3; c + d <= 1": (
        {"a": Integer(0, 9), "b": Real(0, 9), "c": Real(0, 1), "d": Real(0, 1)},
        lambda a, b, c, d: (
            np.allclose([a + b + c, a - b + 2 * d], [7.5, 3], 0, 1e-11) & (c + d <= 1)
        ),
    ),
    "2*a <= b; c < d; a >= 0.02": (
        {name: Real(0.01, 9, log=True) for name in "ab"}
        | {name: Integer(1, 999, log=True) for name in "cd"},
        lambda a, b, c, d: 0.04 <= 2 * a <= b and c < d,
    ),
}


@pytest.mark.parametrize("texts", CASES)
@pytest.mark.parametrize("seed", range(4))
def test_constraints_hold_after_rounding(texts, seed):
    parameters, holds = CASES[texts]
    slopes = np.random.default_rng(seed).normal(size=4) / [p.high for p in parameters.values()]
    tuner = Tuner(parameters, constraints=texts.split(";"), rng=seed)
    seen = tune(tuner, lambda **params: slopes @ list(params.values()), 150, 0.05)
    seen += [tuner.ask().params for _ in range(20)]
    for params in seen:
        assert holds(**params)
        assert all(p.low <= params[name] <= p.high for name, p in parameters.items())
    assert len({tuple(params.values()) for params in seen}) > 1


rows = st.tuples(
    st.lists(st.integers(-7, 7), min_size=3, max_size=3),
    st.sampled_from(["<=", "==", "<", ">="]),
    st.integers(-10, 30),
)


@settings(max_examples=150)
@given(st.lists(rows, min_size=1, max_size=3))
def test_agrees_with_enumeration_on_small_integer_programs(program):
    tests = {"<=": int.__le__, "==": int.__eq__, "<": int.__lt__, ">=": int.__ge__}
    allowed = {
        point
        for point in itertools.product(range(-2, 5), range(0, 9, 2), range(6))
        if all(tests[sign](int(np.dot(row, point)), limit) for row, sign, limit in program)
    }
    parameters = {"a": Integer(-2, 4), "b": Integer(0, 9, step=2), "c": Integer(0, 5)}
    texts = [f"{x}*a + {y}*b + {z}*c {sign} {limit}" for (x, y, z), sign, limit in program]
    if not allowed:
        with pytest.raises(ValueError, match="no values satisfy the constraint"):
            Tuner(parameters, constraints=texts)
        return
    seen = tune(Tuner(parameters, constraints=texts, rng=0), lambda a, b, c: a - b + c, 40, 1)
    assert {tuple(params.values()) for params in seen} <= allowed


@pytest.mark.parametrize("seed", range(3))
def test_finds_the_best_split_of_a_few_cores(seed):
    cores = {name: Integer(1, 12) for name in "abcd"}
    tuner = Tuner(cores, constraints=["a + b + c + d == 16"], rng=seed)
    seen = tune(tuner, lambda a, b, c, d: 1 / a + 4 / b + 9 / c + 4 / d, 400, 0.05, seed)
    assert seen[-1] == {"a": 2, "b": 4, "c": 6, "d": 4}  # in proportion to the square roots


def test_a_single_far_solution_is_found():
    parameters = {"a": Integer(-(10**6), 10**6), "b": Integer(-1, 1)}
    tuner = Tuner(parameters, constraints=["16*a + 2*b == 11079570", "16*a + b <= 11079569"])
    assert tune(tuner, lambda a, b: b, 5, 1) == [{"a": 692473, "b": 1}] * 6


def test_partial_starts_are_completed():
    weights = {"a": Real(0, 1, start=0.7), "b": Real(0, 1), "c": Real(0, 1), "d": Real(0, 1)}
    first = Tuner(weights, constraints=["a + b + c + d == 1"]).ask().params
    assert first["a"] == 0.7
    np.testing.assert_allclose(list(first.values()), [0.7, 0.1, 0.1, 0.1], atol=0.01)


def test_any_name_can_be_constrained():
    names = ["lambda", "db.pool-size", "µs", "max conn", "p0"]
    parameters = {name: Integer(0, 9) for name in names} | {"price": 2}
    text = "lambda + db.pool-size + µs+max conn + price*p0 ≤ 2**3"
    for params in tune(Tuner(parameters, constraints=[text]), lambda **p: -sum(p.values()), 50):
        assert sum(params[name] for name in names) + params["p0"] <= 8


SPACE = {
    "a": Integer(0, 9),
    "b": Integer(0, 9),
    "x": Real(0, 1),
    "t": Real(1, 9, log=True),
    "c": Choice([1, 2]),
    "s": "text",
}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a ^ 2 <= 3", r"a power with \*\*"),
        ("max(a) <= 3", "two or more"),
        ("(a if b else 1) <= 3", "may not use if"),
        ("c == 3", "is not one of"),
        ("__import__('os').getcwd() <= 3", "only of finite numbers"),
        ("a <= 1e999", "only of finite numbers"),
        ("a + bb <= 3", "'bb' is not a parameter; did you mean 'b'"),
        ("a + b = 3", "write =="),
        ("2a <= 3", r"as in 2\*a"),
        ("a + b", "must compare"),
        ("a <= 3 # + b", "comment"),
        ("a / (2 - 2) <= 3", "divides by zero"),
        ("a <= 9**9**9", "exponent"),
        ("-" * 20_000 + "a <= 3", "too deeply"),
        ("a + c <= 5", "is a Choice"),
        ("a + s <= 5", "not a finite number"),
        ("a + b >= 19", "no values satisfy"),
        ("2*a + 4*b == 7", "no values satisfy"),
        ("3*a + 5*b == 7", "no values satisfy"),
        ("a + x / 4 == 2.5", "no values satisfy"),
        ("a - a > 0", "no values satisfy"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_constraint_is_named(text, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        Tuner(SPACE, constraints=["x <= 1", text, "a + b + x <= 100"])
    assert repr(text) in str(caught.value)
    assert "<= 100" not in str(caught.value)


def test_a_conflict_names_its_constraints_alone():
    with pytest.raises(ValueError, match=r"constraints 'a \+ b <= 3' and 'a - b >= 4', within"):
        Tuner(SPACE, constraints=["x <= a", "a + b <= 3", "b <= 8", "a - b >= 4"])
    started = {"a": Integer(0, 9, start=7), "b": Integer(0, 9, start=7)}
    with pytest.raises(ValueError, match=r"the start, .* breaks the constraint 'a \+ b <= 9'"):
        Tuner(started, constraints=["a + b <= 9"])
    with pytest.raises(ValueError, match=r"'a \+ b <= 5'.* start values of \['a'\]"):
        Tuner(started | {"b": Integer(0, 9)}, constraints=["a + b <= 5"])


TOKENS = [*"abxtcs()+-*/<>=.,[]#'\\\n\0 ", "<=", "==", "**", "0", "3", "1e99", "1e-99", "0.1", "1j"]


@settings(max_examples=300)
@given(
    st.text(max_size=20)
    | st.lists(st.sampled_from(TOKENS), max_size=12).map("".join)
    | st.from_regex(
        r"(-?(1e-?[0-9]{1,2}|[0-9.]{1,9})\*[abxt] [-+] ){1,3}0 [<>=]= -?[0-9]", fullmatch=True
    )
)
def test_any_text_works_or_is_refused_by_name(text):
    try:
        tuner = Tuner(SPACE, constraints=[text], rng=0)
    except ValueError as error:
        refusal = str(error)
    else:
        assert len(tune(tuner, lambda a, x, **_: a - x, 8)) == 9
        return
    assert repr(text) in refusal


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Real(2, 1), "low=2 is above high=1"),
        (lambda: Real(0, -math.inf), "high must be finite"),
        (lambda: Real(0, 1, log=True), "low > 0"),
        (lambda: Real(0, 1, start=2), "start=2.0 is outside"),
        (lambda: Real(0, 1, step=0.3, start=0.5), "multiple of 0.3"),
        (lambda: Real("0", 1), "low must be a number"),
        (lambda: Integer(0, 2.5), "high must be a whole number"),
        (lambda: Integer(0, 5, step=0), "step must be positive"),
        (lambda: Choice([]), "from 1 to 1,000"),
        (lambda: Choice(itertools.count()), "from 1 to 1,000"),
        (lambda: Choice("abc"), "must be a list"),
        (lambda: Choice(["a", "a"]), "listed twice"),
        (lambda: Choice([min, max]), "so that it can be saved"),
        (lambda: Choice(["a"], start="b"), "start='b' is not one of"),
        (lambda: Tuner({"x": (0, 1)}), "use Real, Integer, Ordered or Choice"),
        (lambda: Tuner({"x": ["a", "b"]}), "use Real, Integer, Ordered or Choice"),
        (lambda: Tuner({"x": 1}), "nothing to tune"),
        (lambda: Tuner({"loss": Real(0, 1)}, history=True), "rename"),
        (lambda: Tuner({"x": Real(0, 1)}, maximize="no"), "true or false"),
        (lambda: Tuner({f"x{i}": Real(0, 1) for i in range(1001)}), "limit is 1,000"),
    ],
)
def test_bad_arguments_are_explained(build, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        build()
