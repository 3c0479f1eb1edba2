"""Constraints that are not linear. Python's own arithmetic and SciPy's SLSQP are the judges."""

import itertools
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from test_tuner import tune

from bcofast import Choice, Integer, Ordered, Real, Tuner


def holds(text, params):
    """The texts are these tests' own."""
    try:
        return bool(eval(text, {}, params))
    except ZeroDivisionError, OverflowError:
        return False


MIXED = {
    "a": Integer(1, 40),
    "b": Integer(1, 40),
    "x": Real(-2, 3),
    "t": Real(0.01, 100, log=True),
    "n": Ordered([1, 2, 4, 8, 64, 500]),
    "mode": Choice(["fast", "safe", "off"]),
    "flag": Choice([False, True]),
}
RULES = [
    "a * b <= 50",
    "a * b == 36",
    "abs(a - b) <= 3",
    "abs(a - b) >= 30",
    "a % b == 0",
    "a % 8 == 3 and b % a != 0",
    "a // b == 3",
    "a / b <= 0.5",
    "a != b",
    "x**2 + t <= 2",
    "x**2 >= 1",
    "t**0.5 * a <= 4",
    "2**x <= t / 10",
    "min(a, b) <= 2",
    "max(a, 2 * b, n) <= 17",
    "a + t <= 5",
    "n * a <= 100",
    "n >= a + b",
    "a <= 3 or b <= 3",
    "not (5 <= a <= 38)",
    "mode == 'fast' or a * b <= 20",
    "mode != 'safe' or x < 0",
    "mode in ['safe', 'off'] and not flag",
    "not flag or n in [2, 500]",
    "1 / x <= -1",
]


def greedy(a, b, x, t, n, mode, flag):
    return (a - 33) ** 2 / 99 + (b - 30) ** 2 / 99 - x - math.log(t * n) - (mode == "safe") - flag


@pytest.mark.parametrize("text", RULES)
def test_every_trial_and_recommendation_keeps_a_rule(text):
    seen = tune(Tuner(MIXED, constraints=[text], rng=0), greedy, 150, noise=0.3)
    assert all(holds(text, params) for params in seen)
    assert greedy(**seen[-1]) < greedy(**seen[0])


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(RULES), min_size=2, max_size=3, unique=True),
    st.booleans(),
    st.booleans(),
    st.integers(0, 99),
)
def test_rules_hold_together_with_contexts_limits_and_step_limits(texts, has_context, paced, seed):
    parameters = MIXED | ({"b": Integer(1, 40, max_step=3)} if paced else {})
    options = {"context": ["load"] * has_context, "limits": ["p99 <= 30"], "rng": seed}
    try:
        tuner = Tuner(parameters, constraints=texts, **options)
    except ValueError as error:
        assert any(repr(text) in str(error) for text in texts)  # noqa: PT017
        return
    random, waiting, b = np.random.default_rng(seed), [], None
    for turn in range(80):
        context = {"load": random.uniform()} if has_context else None
        waiting.append(trial := tuner.ask(context))
        for params in trial.params, tuner.recommend(context):
            assert all(holds(text, params) for text in texts)
        assert not (paced and turn) or abs(trial.params["b"] - b) <= 3
        b = trial.params["b"]
        if len(waiting) > 2:
            told = waiting.pop(random.integers(3))
            loss = greedy(**told.params) + told.context.get("load", 0) * told.params["x"]
            tuner.tell(told, loss, measured={"p99": 20 + told.params["x"]})


SMALL = {"a": Integer(-3, 6), "b": Integer(0, 5), "n": Ordered([1, 3, 8])}
NUMBERS = st.recursive(
    st.sampled_from(["a", "b", "n", "a", "b", "1", "2", "3", "7"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*"]), inner)
        | st.builds(
            "({} {} {})".format, inner, st.sampled_from(["%", "//"]), st.sampled_from("n23")
        )
        | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner)
        | inner.map("abs({})".format)
        | inner.map("(-{}) ** 2".format)
    ),
    max_leaves=4,
)
RELATIONS = st.sampled_from(["<", "<=", "==", "!=", ">=", ">"])
FORMULAS = st.recursive(
    st.builds("{} {} {}".format, NUMBERS, RELATIONS, NUMBERS),
    lambda inner: (
        st.builds("({}) {} ({})".format, inner, st.sampled_from(["and", "or"]), inner)
        | inner.map("not ({})".format)
    ),
    max_leaves=3,
)


@settings(max_examples=100)
@given(FORMULAS)
def test_a_formula_means_what_it_does_in_python(text):
    points = itertools.product(range(-3, 7), range(6), [1, 3, 8])
    points = [dict(zip(SMALL, point, strict=True)) for point in points]
    valid = [point for point in points if holds(text, point)]
    if not valid:
        with pytest.raises(ValueError, match="no values"):
            Tuner(SMALL, constraints=[text])
        return
    tuner = Tuner(SMALL, constraints=[text], rng=0)
    assert all(params in valid for params in tune(tuner, lambda a, b, n: a * b - n, 25))
    for point in points[::7]:
        if point in valid:
            tuner.tell(tuner.ask(), 0, played=point)
        else:
            with pytest.raises(ValueError, match="breaks the constraint"):
                tuner.tell(tuner.ask(), 0, played=point)


TOKENS = [*"abxtn()+-*/%<>=,[]'\" 013", "**", "//", "!=", "==", "1e99", "0.5", "mode", "flag"]
TOKENS += [
    " and ",
    " or ",
    "not ",
    " in ",
    " if ",
    "abs(",
    "min(",
    "max(",
    "'fast'",
    "None",
    "true",
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(TOKENS), min_size=1, max_size=9).map("".join), st.booleans())
def test_any_text_is_kept_or_refused_by_name(text, is_condition):
    if not text.strip():
        return
    parameters = MIXED | ({"y": Real(0, 1, when=text)} if is_condition else {})
    try:
        tuner = Tuner(parameters, constraints=[] if is_condition else [text], rng=0)
    except ValueError as error:
        assert repr(text) in str(error)  # noqa: PT017
    else:
        assert len(tune(tuner, lambda a, x, **_: a - x, 5)) == 6


CURVED = {
    "disc": ({n: Real(-2, 2) for n in "xyz"}, "x**2 + y**2 + z**2 <= 1", (2, 1, -1.5)),
    "hyperbola": ({n: Real(0.1, 20) for n in "xy"}, "x * y <= 50", (15, 9)),
    "outside": ({n: Real(0, 3) for n in "xy"}, "x**2 + y**2 >= 4", (0.4, 0.9)),
    "logs": ({n: Real(0.1, 100, log=True) for n in "xyz"}, "x + y + z <= 10", (9, 5, 3)),
    "log product": ({n: Real(0.1, 100, log=True) for n in "xy"}, "x * y**2 <= 50", (9, 5)),
    "circle": ({n: Real(0, 2) for n in "xy"}, "x**2 + y**2 == 1", (2, 0.5)),
    "quotient": ({n: Real(1, 9) for n in "xyz"}, "4 / x + 9 / y <= z / 2", (2, 2, 3)),
}


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("name", CURVED)
def test_an_optimum_on_a_curved_constraint_is_reached(name, noise):
    parameters, text, target = CURVED[name]

    def loss(**params):
        return math.dist(params.values(), target) ** 2

    left, relation, right = text.partition(next(r for r in ("<=", ">=", "==") if r in text))

    def margin(x):
        excess = eval(f"{left} - ({right})", {}, dict(zip(parameters, x, strict=True)))
        return excess if relation == ">=" else -excess

    for seed in range(3):
        tuner = Tuner(parameters, constraints=[text], rng=seed)
        start = tuner.recommend()
        least = minimize(
            lambda x: math.dist(x, target) ** 2,
            list(start.values()),
            bounds=[(each.low, each.high) for each in parameters.values()],
            constraints={"type": "eq" if relation == "==" else "ineq", "fun": margin},
        ).fun
        gap = loss(**start) - least
        seen = tune(tuner, loss, 400, noise * gap, seed)
        assert min(margin(params.values()) for params in seen) >= -1e-12 * (relation == "==")
        assert abs(loss(**seen[-1]) - least) < (0.02 if noise else 0.002) * gap


def test_a_choice_is_judged_with_the_numbers_that_it_allows():
    parameters = {"x": Real(0, 10, start=1), "mode": Choice(["cheap", "roomy"])}
    tuner = Tuner(parameters, constraints=["mode == 'roomy' or x <= 2"], rng=0)
    best = tune(tuner, lambda x, mode: (x - 7) ** 2 + 3 * (mode == "roomy"), 150, 0.1)[-1]
    assert best == {"x": pytest.approx(7, abs=0.3), "mode": "roomy"}


def test_a_sum_of_log_scales_at_another_magnitude():
    parameters = {n: Real(1e-3, 1e3, log=True) for n in "ab"} | {"c": Real(1e-12, 1, log=True)}
    tuner = Tuner(parameters, constraints=["c <= 1e-8 * (a + b)"], rng=0)
    seen = tune(tuner, lambda a, b, c: math.log(a / 9) ** 2 + math.log(b / 9) ** 2 - math.log(c))
    assert all(params["c"] <= 1e-8 * (params["a"] + params["b"]) for params in seen)
    assert seen[-1]["c"] > 0.95e-8 * (seen[-1]["a"] + seen[-1]["b"])
    assert seen[-1]["a"] == pytest.approx(9 * math.exp(0.25), rel=0.1)


@pytest.mark.parametrize(
    ("text", "is_linear"),
    [
        ("abs(a - b) <= 3", True),
        ("max(a, 2 * b) <= 30 and a >= 2", True),
        ("not (a > b)", True),
        ("t * u <= 5", True),
        ("abs(a - b) >= 3", False),
    ],
)
def test_what_is_linear_in_values_or_logs_goes_to_the_polytope(text, is_linear):
    space = Tuner(MIXED | {"u": MIXED["t"]}, constraints=[text])._space
    assert space.region.contains([39, 0, 0, math.log(99), 0, math.log(99)]) != is_linear


@pytest.mark.parametrize("text", ["a * b == 41 * 43", "x**2 <= -1", "a % 2 == 0 and a * b == 35"])
def test_an_impossible_rule_is_named_alone(text):
    with pytest.raises(ValueError, match="no values could be found") as caught:
        Tuner(MIXED, constraints=["t * n <= 99", text])
    assert repr(text) in str(caught.value)
    assert "99" not in str(caught.value)


def test_a_rare_solution_is_found():
    parameters = {n: Integer(1, 2000) for n in "ab"}
    best = Tuner(parameters, constraints=["a * b == 1009 * 1013", "a < b"]).recommend()
    assert best == {"a": 1009, "b": 1013}


def test_a_start_that_breaks_a_rule_is_refused():
    parameters = {"a": Integer(1, 9, start=8), "b": Integer(1, 9, start=7)}
    with pytest.raises(ValueError, match=r"the start, .* breaks the constraint 'a \* b <= 50'"):
        Tuner(parameters, constraints=["a * b <= 50"])


def test_too_much_text_is_refused():
    with pytest.raises(ValueError, match="20,000 numbers, names and operators"):
        Tuner(MIXED, constraints=[" + ".join(["a * b"] * 100) + f" <= {k}e9" for k in range(99)])


def test_a_copy_continues_exactly_and_a_revision_keeps_the_new_rule():
    tuner = Tuner(MIXED, constraints=["a * b <= 400", "mode == 'off' or x * t <= 1"], rng=0)
    tune(tuner, greedy, 90, noise=0.1)
    twin = pickle.loads(pickle.dumps(tuner))
    assert tune(twin, greedy, 60, noise=0.1) == tune(tuner, greedy, 60, noise=0.1)
    tuner = tuner.revised(constraints=["a * b <= 60"])
    assert all(params["a"] * params["b"] <= 60 for params in tune(tuner, greedy, 40))
    assert holds("a * b <= 60", tuner.report().settings)


@settings(max_examples=60)
@given(st.integers(-30, 30), st.integers(1, 6), st.integers(2, 12), st.integers(0, 11))
def test_a_remainder_becomes_a_step(low, step, modulus, remainder):
    text, values = f"a % {modulus} == {remainder}", range(low, low + 150, step)
    parameters = {"a": Integer(low, low + 149, step=step)}
    if valid := [a for a in values if a % modulus == remainder]:
        tuned = Tuner(parameters, constraints=[text])._space.ranges["a"]
        assert list(range(tuned.low, tuned.high + 1, tuned.step)) == valid
    else:
        with pytest.raises(ValueError, match=f"no values .* '{text}'"):
            Tuner(parameters, constraints=[text])


@pytest.mark.parametrize("text", ["size % 1048576 == 0", "size % 4096 == 0 or size < 2e6"])
def test_an_aligned_size_is_tuned(text):
    tuner = Tuner({"size": Integer(2**20, 2**34, log=True, start=2**27)}, constraints=[text], rng=0)
    seen = tune(tuner, lambda size: math.log2(size / 3e9) ** 2, 200)
    assert all(holds(text, params) for params in seen)
    assert seen[-1]["size"] == pytest.approx(3e9, rel=0.05)


def test_a_multiple_of_another_large_number_is_found():
    parameters = {"a": Integer(1, 10**15), "b": Integer(1001, 10**9)}
    start = Tuner(parameters, constraints=["a % b == 0"]).recommend()
    assert start["a"] % start["b"] == 0


def test_a_step_limit_that_cannot_reach_the_next_multiple_is_refused():
    with pytest.raises(ValueError, match=r"'a % 8 == 0': max_step=4 .* could never change"):
        Tuner({"a": Integer(8, 99, start=16, max_step=4)}, constraints=["a % 8 == 0"])


@pytest.mark.parametrize("seed", range(3))
def test_a_real_crosses_a_gap_in_its_values(seed):
    tuner = Tuner(
        {"x": Real(500, 3000, start=1000)}, constraints=["abs(x - 1500) >= 200"], rng=seed
    )
    assert tune(tuner, lambda x: (x - 2200) ** 2, 300)[-1]["x"] == pytest.approx(2200, abs=20)


@pytest.mark.parametrize("seed", range(3))
def test_small_steps_follow_a_curved_constraint(seed):
    def area(r, h):
        return 2 * math.pi * r * (r + h)

    parameters = {
        "r": Real(0.5, 20, start=10, max_step=0.5),
        "h": Real(1, 40, start=30, max_step=1),
    }
    tuner = Tuner(parameters, constraints=[f"{math.pi} * r**2 * h >= 330"], rng=seed)
    radius = (330 / 2 / math.pi) ** (1 / 3)  # the best can is as high as it is wide
    assert area(**tune(tuner, area, 200, 1, seed)[-1]) < 1.02 * area(radius, 2 * radius)
