"""Rounding under equalities among discrete parameters, and the verdicts on empty spaces."""

import itertools
import math
import operator
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bcofast import Integer, Real, Tuner
from bcofast.tuning._grid import Grid
from bcofast.tuning._program import Program
from bcofast.tuning._reduction import Echelon, ReducedBasis
from bcofast.tuning._space import Space
from bcofast.tuning._system import Budget

GIB = 2**30
RELATIONS = {"==": operator.eq, "<=": operator.le, "<": operator.lt, ">=": operator.ge}


def text(row, relation, side):
    return " + ".join(f"{weight}*x{j}" for j, weight in enumerate(row)) + f" {relation} {side}"


def planted(size, top, count, largest, seed, **options):
    """Integers with random equalities that have a solution, in Python's unbounded integers."""
    random = np.random.default_rng(seed)
    rows = random.integers(1, largest, (count, size)).astype(object)
    sides = rows @ random.integers(top // 5, top - top // 5 + 1, size).astype(object)
    parameters = {f"x{j}": Integer(0, top, **options) for j in range(size)}
    texts = [text(row, "==", side) for row, side in zip(rows, sides, strict=True)]
    return parameters, texts, rows, sides


def tune(tuner, loss, rounds):
    """The trials' values, and last the recommendation's."""
    seen = []
    for _ in range(rounds):
        trial = tuner.ask()
        seen.append(tuple(trial.params.values()))
        tuner.tell(trial, loss(np.array(seen[-1], float)))
    return [*seen, tuple(tuner.recommend().values())]


def grid_of(parameters, texts):
    space = Space(parameters, texts)
    return Grid(space.program, space.inner_position(space.region))


@pytest.fixture
def no_exact_search(monkeypatch):
    """So that only the compiled search can find a solution."""
    monkeypatch.setattr(Program, "nearest", lambda self, target: None)


def test_a_sum_of_bytes_is_satisfiable():
    parameters = {"heap": Integer(0, 8 * GIB), "cache": Real(0, 2 * GIB)}
    tuner = Tuner(parameters, constraints="heap + cache >= 4294967296", rng=0)
    seen = tune(tuner, lambda x: (2 * x[0] + x[1]) / GIB, 100)
    assert all(heap + cache >= 4 * GIB for heap, cache in seen)
    assert seen[-1] == pytest.approx((2 * GIB, 2 * GIB), rel=1e-3)


@pytest.mark.parametrize(
    "constraint", ["x < 100", "0 < x < 1e-3", "x + n < 100", f"x + n > {10**12 + GIB - 50}"]
)
def test_a_strict_inequality_may_leave_a_tiny_part_of_a_range(constraint):
    tuner = Tuner({"x": Real(0, 1e12), "n": Integer(0, GIB)}, constraints=constraint, rng=0)
    for sign in (1, -1):
        for x, n in tune(tuner, lambda values, sign=sign: sign * values.sum(), 30):
            assert eval(constraint, {"x": x, "n": n})


@settings(max_examples=60)
@given(st.data())
def test_a_satisfiable_space_is_never_called_empty(data):
    parameters, point = {}, []
    for j in range(data.draw(st.integers(2, 5))):
        top = 2 ** data.draw(st.sampled_from([0, 3, 10, 30, 45]))
        is_real = data.draw(st.booleans())
        top = Fraction(top, 2**20) if is_real and top == 1024 else top
        parameters[f"x{j}"] = Real(0, float(top)) if is_real else Integer(0, top)
        point.append(data.draw(st.integers(0, 8)) * Fraction(top, 8))
        point[-1] = point[-1] if is_real else math.floor(point[-1])
    texts = []
    weights = st.integers(-9, 9) | st.integers(-(10**9), 10**9)
    for relation in data.draw(st.lists(st.sampled_from(["==", "<=", "<"]), min_size=1, max_size=3)):
        row = [data.draw(weights) for _ in point]
        texts.append(
            text(row, relation, sum(map(operator.mul, row, point, strict=True)) + (relation == "<"))
        )
    refusal = "no values could be found"
    try:
        Tuner(parameters, constraints=texts)
    except ValueError as error:
        refusal = str(error)
    assert refusal.startswith("no values could be found")


@pytest.mark.parametrize(
    "constraints",
    [
        ["x < y", "y < x"],
        [f"a + x >= {GIB + 1}", "x < 1"],
        ["6*a + 10*b + 3*c == 1000000001", "c == 2*b"],
        ["a + b + x == 1000.5", "a - b + x == 7.5"],
        ["1000003*a + 1000033*b == 999999999"],
    ],
)
def test_an_empty_space_is_proved_empty(constraints):
    parameters = {name: Integer(0, GIB) for name in "abc"} | {"x": Real(0, 2), "y": Real(0, 1e9)}
    with pytest.raises(ValueError, match="no values satisfy") as caught:
        Tuner(parameters, constraints=[*constraints, "a + c + y <= 1e10"])
    assert all(repr(each) in str(caught.value) for each in constraints)
    assert "1e10" not in str(caught.value)


def test_a_conflict_among_many_parameters_is_proved():
    parameters = {f"x{j}": Real(0, 1) for j in range(300)}
    with pytest.raises(ValueError, match="no values satisfy"):
        Tuner(parameters, constraints=[text([1] * 300, ">=", 200), text([2, 3] * 150, "<=", 400)])


def test_a_space_that_is_too_hard_is_refused_by_name():
    parameters, texts, _, _ = planted(50, 1, 6, 100, 0)  # a market split problem
    with pytest.raises(ValueError, match="no values could be found that satisfy") as caught:
        Tuner(parameters, constraints=texts)
    assert all(repr(each) in str(caught.value) for each in texts)


def test_a_given_start_serves_where_no_other_solution_is_found():
    random = np.random.default_rng(0)
    rows, start = random.integers(1, 100, (6, 50)), random.integers(0, 2, 50)
    parameters = {f"x{j}": Integer(0, 1, start=int(x)) for j, x in enumerate(start)}
    tuner = Tuner(parameters, constraints=[text(row, "==", row @ start) for row in rows], rng=0)
    assert all((rows @ x == rows @ start).all() for x in tune(tuner, np.sum, 10))


def test_nothing_is_printed_and_scipy_is_not_imported():
    script = """if True:
        import sys, bcofast
        texts = ["73*b + 62*c + 8*a == 113758476576", "2*a + 39*c == 39368411494"]
        parameters = {name: bcofast.Integer(0, 2**30) for name in "abc"}
        tuner = bcofast.Tuner(parameters, constraints=texts, rng=0)
        for _ in range(50):
            trial = tuner.ask()
            tuner.tell(trial, (trial.params["a"] / 2**30 - 0.7) ** 2)
        sys.exit("scipy" in sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize(
    "shape",
    [
        (4, GIB, 3, 100),
        (12, 50, 3, 10),
        (12, 50, 3, 1000),
        (12, GIB, 3, 10**9),  # its sums are too large for floats
        (30, 1, 2, 50),
        (60, 50, 3, 100),
    ],
)
@pytest.mark.usefixtures("no_exact_search")
def test_trials_keep_the_equalities_exactly_and_vary(shape):
    parameters, texts, rows, sides = planted(*shape, seed=1)
    slopes = np.random.default_rng(0).normal(size=shape[0]) / shape[1]
    seen, again = (tune(Tuner(parameters, constraints=texts, rng=0), slopes.dot, 60) for _ in "12")
    assert seen == again
    assert len(set(seen)) >= 5
    for values in seen:
        assert (rows @ np.array(values, object) == sides).all()
        assert 0 <= min(values) <= max(values) <= shape[1]


def every_solution(rows, sides, top):
    """By brute force over all but the last two variables, which Cramer's rule gives."""
    rows, size = rows.astype(int), rows.shape[1]
    free = np.indices((top + 1,) * (size - 2)).reshape(size - 2, -1)
    (a, b), (c, d) = rows[:, -2:]
    rest = sides.astype(int)[:, None] - rows[:, :-2] @ free
    points = np.vstack([free, np.array([[d, -b], [-c, a]]) @ rest // (a * d - b * c)]).T
    return points[((points >= 0) & (points <= top)).all(1) & (points @ rows.T == sides).all(1)]


@pytest.mark.parametrize("seed", range(5))
def test_reaches_the_optimum_that_brute_force_finds(seed):
    parameters, texts, rows, sides = planted(6, 20, 2, 30, seed)
    points, ideal = every_solution(rows, sides, 20), np.random.default_rng(seed).uniform(0, 20, 6)
    assert len(points) > 20

    def loss(x):
        return ((x - ideal) ** 2).sum(axis=-1)

    best = tune(Tuner(parameters, constraints=texts, rng=seed), loss, 200)[-1]
    assert loss(np.array(best)) == loss(points).min()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.usefixtures("no_exact_search")
def test_rounds_to_the_nearest_solution(seed):
    parameters, texts, rows, sides = planted(6, 20, 2, 30, seed)
    points, grid = every_solution(rows, sides, 20), grid_of(parameters, texts)
    random, ratios = np.random.default_rng(seed), []
    for first, second in random.choice(points, (100, 2)):
        assert grid.nearest(first).tolist() == first.tolist()
        target = first + random.random() * (second - first) + random.normal(0, 1e-3, 6)
        least = np.linalg.norm(points - target, axis=1).min()
        ratios.append(np.linalg.norm(grid.nearest(target) - target) / least)
    assert np.quantile(ratios, 0.9) < 1 + 1e-9
    assert max(ratios) < 2


@pytest.mark.usefixtures("no_exact_search")
def test_an_answer_does_not_depend_on_earlier_ones():
    grid = grid_of(*planted(12, 50, 3, 1000, 0)[:2])
    targets = np.random.default_rng(0).choice([0.0, 20.5, 50.0], (30, 12))
    forwards = [grid.nearest(target).tolist() for target in targets]
    assert [grid.nearest(target).tolist() for target in targets[::-1]] == forwards[::-1]


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(
            st.lists(st.integers(-40, 40), min_size=4, max_size=4),
            st.sampled_from(["==", "==", "<=", "<", ">="]),
            st.integers(-2, 2),
        ),
        min_size=1,
        max_size=3,
    ),
    st.lists(st.integers(0, 5), min_size=4, max_size=4),
    st.lists(st.floats(-1, 6), min_size=4, max_size=4),
)
def test_both_searches_agree_with_brute_force(rows, near, target):
    rows = [(row, relation, int(np.dot(row, near)) + shift) for row, relation, shift in rows]
    points = np.array(list(itertools.product(range(6), repeat=4)))
    for row, relation, side in rows:
        points = points[RELATIONS[relation](points @ row, side)]
    parameters = {f"x{j}": Integer(0, 5) for j in range(4)}
    texts = [text(*row) for row in rows]
    if not len(points):
        with pytest.raises(ValueError, match="no values satisfy"):
            Tuner(parameters, constraints=texts)
        return
    program = Space(parameters, texts).program
    assert program.is_solvable()
    assert program.nearest(np.array(target)).tolist() in points.tolist()
    program.nearest = lambda target: None
    assert Grid(program, points.mean(axis=0)).nearest(target).tolist() in points.tolist()


WIDE = {name: Integer(0, 10**6) for name in "abc"}
MIXED = {
    "7919*a + 6007*b + 1013*c + x == 7000000000.5": (
        WIDE | {"x": Real(0, 1)},
        lambda a, b, c, x: 7919 * a + 6007 * b + 1013 * c == 7 * 10**9 and abs(x - 0.5) < 0.01,
    ),
    "7919*a + x == 6007*b; 1013*c + 5003*a == x + 3000000000": (
        WIDE | {"x": Real(0, 1e9)},
        lambda a, b, c, x: 12922 * a - 6007 * b + 1013 * c == 3 * 10**9,
    ),
    "7000000000 <= 7919*a + 6007*b + 1013*c <= 7000000002; a <= b": (
        WIDE,
        lambda a, b, c: 0 <= 7919 * a + 6007 * b + 1013 * c - 7 * 10**9 <= 2 and a <= b,
    ),
    "7.919*a + 6.007*b + 1.013*c == 500.25; c < a": (
        {name: Real(0.1, 90, step=0.01) for name in "abc"},
        lambda a, b, c: (
            np.dot([7919, 6007, 1013], np.rint([100 * a, 100 * b, 100 * c])) == 50_025_000 and c < a
        ),
    ),
    "7919*a + 6007*b == 13926*c": (
        {name: Integer(-math.inf, math.inf, start=5000) for name in "abc"},
        lambda a, b, c: 7919 * a + 6007 * b == 13926 * c,
    ),
}


@pytest.mark.parametrize("texts", MIXED)
@pytest.mark.usefixtures("no_exact_search")
def test_reals_steps_bands_and_open_ranges(texts):
    parameters, holds = MIXED[texts]
    tuner = Tuner(parameters, constraints=texts.split(";"), rng=0)
    ideal = 0.7 * tuner.recommend()["a"]
    seen = tune(tuner, lambda x: (x[0] / ideal - 1) ** 2, 150)
    assert all(holds(*values) for values in seen)
    assert seen[-1][0] == pytest.approx(ideal, rel=0.02)


def test_max_step_holds_on_the_way_to_the_optimum():
    parameters, texts, rows, sides = planted(6, 1000, 2, 30, 0, max_step=25)
    ideal = np.array(tune(Tuner(parameters, constraints=texts), np.sum, 0)[0]) + 150
    ideal = grid_of(parameters, texts).nearest(ideal * [1, 0.3, 1, 0.3, 1, 0.3])
    tuner = Tuner(parameters, constraints=texts, rng=0)
    seen = np.array(tune(tuner, lambda x: ((x - ideal) ** 2).sum(), 300))
    assert abs(seen[0] - ideal).max() > 100
    assert abs(np.diff(seen[:-1], axis=0)).max() <= 25
    assert (seen @ rows.T == sides).all()
    assert seen[-1].tolist() == ideal.tolist()


@given(st.lists(st.lists(st.integers(-6, 6), min_size=4, max_size=4), min_size=1, max_size=3))
def test_the_reduced_kernel_spans_every_whole_solution(rows):
    rows, budget = np.array(rows), Budget(10**9)
    echelon, kernel = Echelon(budget), []
    for j, column in enumerate(rows.T.tolist()):
        vector, _ = echelon.add(j, {i: entry for i, entry in enumerate(column) if entry})
        kernel += [[vector.get(k, 0) for k in range(4)]] if vector else []
    reduced = ReducedBasis(kernel, budget)
    assert len(reduced.vectors) == 4 - np.linalg.matrix_rank(rows)
    assert not (np.array(reduced.vectors) @ rows.T).any()
    points = np.array(list(itertools.product(range(-3, 4), repeat=4)))
    for point in points[~(points @ rows.T).any(axis=1)][:50].tolist():
        assert not any(reduced.shortened(point))
    triangle = np.linalg.qr(np.array(reduced.vectors, float).T, mode="r")
    lengths = abs(np.diag(triangle))
    assert (abs(np.triu(triangle, 1)) <= lengths[:, None] * 0.500001).all()
    assert (lengths[1:] ** 2 >= 0.649 * lengths[:-1] ** 2).all()
