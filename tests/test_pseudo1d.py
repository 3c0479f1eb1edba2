"""Models, contexts, and what holds for every pseudo-1d learner."""

import copy
import itertools
import math
import tracemalloc

import numba
import numpy as np
import pytest
import shapes
from native import DOUBLES, absolute
from numba import types
from scipy.special import expit

import bcofast as bco
from bcofast import theory

VARIANTS = {
    "ogd": (bco.Pseudo1dOGD, {}),
    "particles": (bco.KernelizedEXP3, {"particles": 256}),
    "gaussian": (bco.KernelizedEXP3, {"method": "gaussian"}),
    "reduced": (bco.KernelizedEXP3, {"method": "gaussian", "variance_reduced": True}),
    "opt": (bco.OptPBCO, {}),
}
every_variant = pytest.mark.parametrize("variant", VARIANTS)
DISC = bco.Ball([0, 0], 1)


def build(variant, domain=DISC, **settings):
    kind, options = VARIANTS[variant]
    if "particles" in options and isinstance(domain, bco.CustomSet):
        options = {"particles": 32}
    settings = {"horizon": 100, "loss_bound": 2, "lipschitz": 1, "rng": 0} | options | settings
    return kind(domain, **settings)


def unit_contexts(rounds, dim, seed=0):
    contexts = np.random.default_rng(seed).standard_normal((rounds, dim))
    return contexts / np.linalg.norm(contexts, axis=1, keepdims=True)


@every_variant
@pytest.mark.parametrize("name", shapes.SETS)
def test_weights_in_the_set_produce_every_played_number(variant, name):
    domain, random = shapes.build(name), np.random.default_rng(0)
    learner = build(variant, domain, horizon=10, loss_bound=1)
    contexts = unit_contexts(150, domain.dim) * random.choice([0, 1e-9, 0.01, 1, 1, 1], (150, 1))
    contexts[::7] = domain.dim**-0.5  # across some flat sets
    for context in contexts:
        played = learner.ask(context)
        weights = learner.played_weights()
        assert type(played) is float
        assert shapes.outside(name, weights) < 1e-11
        assert weights @ context == pytest.approx(played, abs=1e-7 * (1 + domain.outer_radius))
        learner.tell(np.tanh(played - domain.center @ context) * np.sign(context[0]))
    assert shapes.outside(name, learner.recommend()) < 1e-11


@every_variant
def test_asking_for_weights_changes_nothing_and_works_for_late_asks(variant):
    learner, contexts = build(variant, shapes.build("cross")), unit_contexts(40, 4)
    twin = copy.deepcopy(learner)
    played = [(learner.ask(context), twin.ask(context)) for context in contexts]
    for ticket in np.random.default_rng(0).permutation(40):
        weights = learner.played_weights(ticket)
        assert weights @ contexts[ticket] == pytest.approx(played[ticket][0], abs=1e-7)
        learner.tell(abs(played[ticket][0] - 0.3), ticket=ticket)
        twin.tell(abs(played[ticket][1] - 0.3), ticket=ticket)
    assert learner.ask(contexts[0]) == twin.ask(contexts[0])


def test_careful_descent_matches_a_transcription():
    box, T = bco.Box([0, -1, 2], [1, 1, 2.1]), 300
    learner = build("ogd", box, horizon=T, loss_bound=1)
    W, w = 2 * box.outer_radius, box.center
    delta = (W / (3 * T**0.5)) ** 0.5
    eta, signs = W * delta / T**0.5, []
    for x in unit_contexts(T, 3) * np.random.default_rng(1).random((T, 1)):
        low, high = (
            np.minimum(x * box.lb, x * box.ub).sum(),
            np.maximum(x * box.lb, x * box.ub).sum(),
        )
        radius = min(delta, (high - low) / 2)
        played, middle = learner.ask(x), min(max(w @ x, low + radius), high - radius)
        signs.append(np.sign(played - middle))
        assert played == pytest.approx(middle + radius * signs[-1], abs=1e-12)
        learner.tell(np.sin(played))
        w = box.project(w - eta * np.sin(played) / delta * signs[-1] * x)
    np.testing.assert_allclose(learner.recommend(), w, atol=1e-12)
    assert abs(sum(signs)) < 4 * T**0.5


def test_a_polytope_gives_the_same_range_as_the_closed_form():
    contexts = unit_contexts(500, 4)
    simplex = bco.Simplex(4)
    first, second = (
        build(
            "ogd", domain, horizon=20, loss_bound=2 / (domain.outer_radius / simplex.outer_radius)
        )
        for domain in (simplex, bco.Polytope(A_eq=np.ones((1, 4)), b_eq=1, lb=0))
    )
    for context in contexts:
        assert first.ask(context) == pytest.approx(second.ask(context), abs=1e-6)
        first.cancel(first.ticket)
        second.cancel(second.ticket)


@every_variant
@pytest.mark.parametrize(
    "domain",
    [bco.Ball([0, 0, 0], 1), bco.Box(-np.ones(100), 1), bco.Simplex(4), shapes.build("cross")],
    ids=["ball", "wide box", "simplex", "polytope"],
)
def test_regret_is_under_the_bound_and_well_below_never_learning(variant, domain):
    T, dim = 100_000, domain.dim
    if variant == "particles" and dim == 100:
        domain, dim = bco.Box([-10, -10], 10), 2  # wide in the other sense
    contexts = np.pad(unit_contexts(T, min(dim, 4)), ((0, 0), (0, dim - min(dim, 4))))
    best = domain.project(np.eye(dim)[0] * 0.9 * domain.outer_radius)
    targets = contexts @ best
    reach = np.linalg.norm(best) + (2 if dim == 100 else domain.outer_radius + 0.5)
    learner = build(variant, domain, horizon=T, loss_bound=reach)
    result = bco.run(learner, absolute, T, contexts=contexts, data=targets, best=best)
    assert result.regret == pytest.approx(result.total_loss)
    assert result.regret < learner.regret_bound <= 2 * reach * T
    assert result.regret < 0.6 * abs(targets - contexts @ domain.center).sum()


@pytest.mark.parametrize(("dim", "horizon"), [(1, 10**9), (2, 10**8), (2, 100), (500, 10**8)])
def test_optpbco_plays_the_learner_with_the_smaller_bound(dim, horizon):
    ball, contexts = bco.Ball(np.zeros(dim), 1), unit_contexts(50, dim)
    settings = {"horizon": horizon, "loss_bound": 2, "lipschitz": 1, "rng": 3}
    picker = bco.OptPBCO(ball, **settings)
    rivals = [kind(ball, **settings) for kind in (bco.Pseudo1dOGD, bco.KernelizedEXP3)]
    winner = min(rivals, key=lambda learner: learner.regret_bound)
    assert picker.choice == type(winner).__name__
    assert (picker.choice == "KernelizedEXP3") == (dim < 500 and horizon > 100)
    assert picker.regret_bound == winner.regret_bound
    ours, theirs = (
        bco.run(x, lambda t, y: abs(y), 50, contexts=contexts) for x in (picker, winner)
    )
    np.testing.assert_array_equal(ours.trace.x, theirs.trace.x)


@pytest.mark.parametrize("dim", [1, 30, 10**4])
@pytest.mark.parametrize("horizon", [10**3, 10**9])
def test_the_upper_bounds_are_within_logarithms_of_the_lower_rate(dim, horizon):
    constants = {"diameter": 2, "horizon": horizon, "loss_bound": 1, "lipschitz": 1}
    upper = min(
        theory.pseudo1d_ogd_schedule(**constants).regret_bound,
        theory.kernelized_schedule(dim=dim, **constants).regret_bound,
    )
    lower = theory.pseudo1d_lower_rate(dim=dim, horizon=horizon)
    assert lower == pytest.approx(min((dim * horizon) ** 0.5, horizon**0.75))
    assert lower < upper < 10 * math.log(horizon) * lower


def tilted(w, x):
    return np.tanh(w[0] * x[0]) + w[1] ** 3 * x[1] + w[1] * x[2]


def tilted_gradient(w, x):
    return [x[0] / np.cosh(w[0] * x[0]) ** 2, 3 * w[1] ** 2 * x[1] + x[2]]


MODEL_SIGNATURE = types.void(DOUBLES, types.int64, DOUBLES, types.int64, DOUBLES, types.voidptr)


@numba.cfunc(MODEL_SIGNATURE)
def native_tilted(w, dim, x, size, out, data):
    out[0] = math.tanh(w[0] * x[0]) + w[1] ** 3 * x[1] + w[1] * x[2]


@numba.cfunc(MODEL_SIGNATURE)
def native_tilted_gradient(w, dim, x, size, out, data):
    out[0], out[1] = x[0] / math.cosh(w[0] * x[0]) ** 2, 3 * w[1] ** 2 * x[1] + x[2]


MODELS = {
    "logistic": (bco.Logistic(), lambda w, x: expit(w @ x)),
    "exponential": ("exponential", lambda w, x: np.exp(w @ x)),
    "link": (bco.Link(math.atan), lambda w, x: np.arctan(w @ x)),
    "native link": (bco.Link(numba.cfunc("f8(f8)")(lambda s: -2 * s), 2), lambda w, x: -2 * w @ x),
    "custom": (bco.CustomModel(native_tilted, native_tilted_gradient, context_size=3), tilted),
}


@pytest.mark.parametrize("variant", ["ogd", "particles", "opt"])
@pytest.mark.parametrize("name", MODELS)
def test_models_are_learnt_and_their_numbers_have_weights(variant, name):
    (model, g), T, best = MODELS[name], 30_000, np.array([0.6, -0.5])
    contexts = unit_contexts(T, 3 if name == "custom" else 2)
    bound = 0.5 if name == "logistic" else 4
    learner = build(
        variant,
        horizon=T,
        loss_bound=bound,
        model=model,
        context_bound=4 if name == "custom" else 1,
    )
    bco.run(learner, absolute, T, contexts=contexts, data=g(best, contexts.T))
    assert np.linalg.norm(learner.recommend() - best) < 0.15
    np.testing.assert_allclose(
        learner.predict(contexts[:9]), g(learner.recommend(), contexts[:9].T)
    )
    assert learner.predict(contexts[0]) == pytest.approx(g(learner.recommend(), contexts[0]))
    for context in contexts[:20]:
        played, weights = learner.ask(context), learner.played_weights(learner.ticket)
        assert DISC.contains(weights)
        assert g(weights, context) == pytest.approx(played, abs=1e-12)


@pytest.mark.parametrize("variant", ["ogd", "particles"])
def test_a_python_model_plays_like_a_native_one_and_may_fail(variant):
    broken, contexts = [], unit_contexts(30, 3)

    def value(w, x):
        return np.nan if broken else tilted(w, x)

    python, native = (
        build(variant, model=model, context_bound=4)
        for model in (bco.CustomModel(value, tilted_gradient, context_size=3), MODELS["custom"][0])
    )
    broken.append(True)
    with pytest.raises(ValueError, match="value is NaN"):
        python.ask(contexts[0])
    broken.clear()
    ours, theirs = (
        bco.run(x, lambda t, y: abs(y), 30, contexts=contexts) for x in (python, native)
    )
    np.testing.assert_allclose(ours.trace.x, theirs.trace.x, atol=1e-12)
    assert python.regret_bound == 2 * 2 * 100


@every_variant
@pytest.mark.parametrize(
    ("context", "message"),
    [([0.1, np.nan], "NaN"), ([np.inf, 0], "infinity"), ([0.1], "shape"), ([1e200, 0], "limit")],
)
def test_a_bad_context_changes_nothing(variant, context, message):
    learner, twin = build(variant), build(variant)
    with pytest.raises(ValueError, match=message):
        learner.ask(context)
    with pytest.raises(ValueError, match=message):
        bco.run(learner, lambda t, y: 0, 1, contexts=iter([context]))
    assert (learner.open_asks, learner.rounds) == (0, 0)
    assert learner.ask([0.6, 0.8]) == twin.ask([0.6, 0.8])


@every_variant
def test_a_zero_context_plays_zero_and_teaches_nothing(variant):
    learner = build(variant)
    before = learner.recommend()
    assert learner.ask([0, 0]) == 0
    learner.tell(1.5)
    np.testing.assert_array_equal(learner.recommend(), before)


@every_variant
def test_values_beyond_their_bounds_warn_once_and_do_no_harm(variant):
    learner = build(variant)
    with pytest.warns(RuntimeWarning, match="exceeds context_bound") as caught:
        result = bco.run(
            learner, lambda t, y: (-1) ** t * 1e308, 99, contexts=9 * unit_contexts(99, 2)
        )
    assert (len(caught), learner.regret_bound) == (1, np.inf)
    assert abs(result.trace.x).max() <= 9 + 1e-12
    assert DISC.contains(result.x)


def test_every_form_of_contexts_plays_the_same(tmp_path):
    contexts = unit_contexts(70_000, 2).astype("f4") * np.float32(0.9)
    np.save(tmp_path / "contexts.npy", contexts)
    forms = [
        contexts.astype(float),
        np.asfortranarray(contexts),
        np.load(tmp_path / "contexts.npy", mmap_mode="r"),
        contexts.tolist(),
        iter(contexts),
        iter(np.split(contexts, [1, 1, 500])),
    ]
    targets = contexts @ [0.3, 0.4]
    results = [bco.run(build("ogd"), absolute, 70_000, contexts=x, data=targets) for x in forms]
    assert len({(result.total_loss, *result.x) for result in results}) == 1
    assert results[0].trace.x.shape == results[0].trace.t.shape


def test_a_stream_is_read_as_needed_in_bounded_memory():
    served = itertools.count()
    stream = (np.full((1_000, 50), 0.1) for _ in served)
    tracemalloc.start()
    bco.run(build("ogd", bco.Ball(np.zeros(50), 1)), lambda t, y: 0.5, 100_000, contexts=stream)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000
    assert next(served) == 100


@pytest.mark.parametrize(
    ("contexts", "error", "message"),
    [
        (None, TypeError, "needs contexts"),
        (3, TypeError, "array or a stream"),
        (np.zeros((4, 2)), ValueError, "4 contexts for 5 rounds"),
        (np.zeros((5, 3)), ValueError, r"shape \(rounds, 2\)"),
        ([[0, 0], [0]], ValueError, "differ in length"),
        (iter(np.zeros((4, 2))), ValueError, "ran out after 4 rounds"),
        ([[0, 0]] * 3 + [[0, np.nan]] * 2, ValueError, "(?s)NaN.*in round 3"),
    ],
)
def test_bad_contexts_name_their_cause(contexts, error, message):
    with pytest.raises(error, match=message):
        bco.run(build("ogd"), lambda t, y: 0, 5, contexts=contexts)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: build("ogd", model="probit"), "unknown model"),
        (lambda: build("ogd", model=bco.Logistic), "model must be"),
        (lambda: build("ogd", model="exponential", context_bound=1e3), "too steep"),
        (lambda: build("ogd", lipschitz=0), "lipschitz"),
        (lambda: build("gaussian", model=MODELS["custom"][0]), 'needs method="particles"'),
        (lambda: build("gaussian", method="grid"), "method must be"),
        (lambda: build("gaussian", bco.Ball(np.zeros(20_000), 1)), "would exceed"),
        (lambda: bco.CustomModel(absolute, absolute), "must have the signature"),
        (lambda: bco.Link("exp"), "must be callable"),
        (
            lambda: bco.run(bco.BGD(DISC, horizon=1, loss_bound=1), abs, 1, contexts=[]),
            "takes none",
        ),
    ],
)
def test_bad_settings_name_their_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
