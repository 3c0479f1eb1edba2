"""The default pseudo-1d learner."""

import collections
import copy

import numpy as np
import pytest
import shapes
from hypothesis import given, settings
from hypothesis import strategies as st
from native import absolute
from scipy.special import expit

import bcofast as bco

BEST = np.array([0.5, -0.6, 0.3, 0.4])
BALL = bco.Ball(np.zeros(4), 2)
LINE = bco.Box(-1, 1)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def play(learner, contexts, loss, open_asks=1):
    """The played numbers, when each loss(t, y) arrives after `open_asks` - 1 more asks."""
    played, waiting = [], collections.deque()
    for t, context in enumerate(contexts):
        played.append(learner.ask(context))
        waiting.append((learner.ticket, loss(t, played[-1])))
        if len(waiting) == open_asks:
            ticket, value = waiting.popleft()
            learner.tell(value, ticket=ticket)
    return np.array(played)


def misses(contexts, targets, *, domain=BALL, change=lambda t, loss: loss, open_asks=1, **options):
    """Each round's miss over the mean target's size, when the loss is the miss plus noise."""
    noise = 0.1 * normal(len(targets), seed=1)
    learner = bco.ContextualOptimizer(domain, **{"rng": 0} | options)
    played = play(
        learner, contexts, lambda t, y: change(t, abs(y - targets[t]) + noise[t]), open_asks
    )
    return abs(played - targets) / abs(targets).mean()


CONTEXTS = normal(4_000, 4)
TARGETS = CONTEXTS @ BEST


@pytest.mark.parametrize(
    "price",
    [np.square, abs, lambda u: max(9 * u, -u), lambda u: max(abs(u) - 0.02, 0), np.cosh],
    ids=["squared", "absolute", "lopsided", "dead zone", "steep"],
)
def test_it_learns_losses_of_any_shape(price):
    learner = bco.ContextualOptimizer(BALL, rng=0)
    play(learner, CONTEXTS, lambda t, y: price(y - TARGETS[t]))
    np.testing.assert_allclose(learner.recommend(), BEST, atol=0.03)


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1000), (1e-90, 0)])
def test_the_scale_and_offset_of_the_loss_do_not_matter(scale, offset):
    changed = misses(CONTEXTS, TARGETS, change=lambda t, loss: scale * loss + offset)
    np.testing.assert_allclose(changed, misses(CONTEXTS, TARGETS), atol=1e-6)


def test_the_units_of_a_coordinate_do_not_matter():
    units = np.array([1e-6, 1, 1e3, 1e8])
    plain = misses(CONTEXTS, TARGETS, domain=bco.Box(-np.ones(4), 2))
    changed = misses(CONTEXTS / units, TARGETS, domain=bco.Box(-units, 2 * units))
    np.testing.assert_allclose(changed, plain, atol=1e-6)


def test_awkward_features_are_learnt():
    one_hot = np.eye(3)[np.arange(4_000) % 3]
    correlated = 300 * (CONTEXTS[:, :1] + 0.1 * CONTEXTS[:, 1:3]) + 500
    contexts = np.column_stack([np.ones(4_000), np.zeros(4_000), one_hot, correlated])
    targets = contexts @ [0.5, 0, 0.3, -0.3, 0, 0.004, -0.003]
    assert misses(contexts, targets, domain=bco.Ball(np.zeros(7), 2)).mean() < 0.1


def test_a_roomy_set_costs_little():
    roomy = bco.Ball(np.zeros(4), 300)
    assert np.mean([misses(CONTEXTS, TARGETS, domain=roomy, rng=seed) for seed in range(5)]) < 0.1


def shares_of_idle(features, open_asks, *, room=2, runs=40):
    """The squared misses of short runs, over those of never moving. All features matter alike."""
    shares = []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        contexts = features(rng, (1_000, 4))
        weights = BEST / abs(contexts).max(axis=0)
        best = contexts @ weights
        targets = best + 0.1 * best.std() * rng.standard_normal(1_000)
        ball = bco.Ball(np.zeros(4), room * np.linalg.norm(weights))
        learner = bco.ContextualOptimizer(ball, rng=seed)
        played = play(learner, contexts, lambda t, y, goal=targets: (y - goal[t]) ** 2, open_asks)
        shares.append(np.square(played - best).sum() / np.square(best).sum())
    return np.array(shares)


@pytest.mark.parametrize("open_asks", [1, 16])
@pytest.mark.parametrize(
    "features",
    [
        lambda rng, shape: rng.standard_normal(shape) * [1, 10, 100, 1_000],
        lambda rng, shape: np.vander(rng.uniform(0, 30, shape[0]), 4),
        lambda rng, shape: (rng.random(shape) < [1, 0.5, 0.1, 0.02]) * [1, 1, 30, 300],
    ],
    ids=["far apart", "powers", "rare and large"],
)
def test_short_runs_on_unscaled_features_beat_never_moving(features, open_asks):
    shares = shares_of_idle(features, open_asks)
    assert np.quantile(shares, 0.9) < 1
    assert shares.max() < 4


@pytest.mark.parametrize("room", [30, 100, 300])
def test_many_open_asks_do_not_overshoot_in_a_roomy_set(room):
    assert shares_of_idle(lambda rng, shape: rng.standard_normal(shape), 16, room=room).max() < 1


@pytest.mark.parametrize("price", [abs, np.square], ids=["absolute", "squared"])
def test_a_long_context_is_not_taken_for_a_steep_loss(price):
    """With one weight the loss and the probe are both in proportion to the feature."""
    errors = []
    for seed in range(100):
        contexts, learner = normal(1_000, 1, seed=seed), bco.ContextualOptimizer(LINE, rng=seed)
        play(learner, contexts, lambda t, y, x=contexts: price(y - 0.7 * x[t, 0]))
        errors.append(abs(learner.recommend()[0] - 0.7))
    assert np.mean(np.array(errors) > 0.07) <= 0.03


@pytest.mark.parametrize("batch", [30, 100])
def test_losses_told_in_batches_reach_a_distant_optimum(batch):
    """Every probe of a batch falls on the same side of the best number."""
    contexts = [1, 3.5, 1_500, 1_990] + normal(4_500, 4) * [0, 1.7, 400, 20]
    targets, box = contexts @ [50, 10, 0.15, 0.02], bco.Box(0, [100, 30, 0.5, 0.1])
    errors = []
    for seed in range(20):
        learner = bco.ContextualOptimizer(box, rng=seed)
        for rounds in np.arange(4_500).reshape(-1, batch):
            losses = [(abs(learner.ask(contexts[t]) - targets[t]), learner.ticket) for t in rounds]
            for loss, ticket in losses:
                learner.tell(loss, ticket=ticket)
        errors.append(abs(learner.predict(contexts) - targets).mean() / targets.std())
    assert np.mean(np.array(errors) > 0.1) <= 0.15


def test_a_hundred_open_asks_settle_despite_noise():
    contexts = normal(30_000, 4)
    for seed in range(3):
        assert misses(contexts, contexts @ BEST, open_asks=100, rng=seed)[-5_000:].mean() < 0.03


def test_a_unix_time_beside_an_intercept_is_probed_finely_enough():
    hours = np.random.default_rng(0).permutation(3_000)
    contexts, targets = np.column_stack([np.ones(3_000), 1.7e9 + 3_600 * hours]), 5 + hours / 3_000
    for seed in range(4):
        miss = misses(contexts, targets, domain=bco.Box(-1_000, [1_000, 1_000]), rng=seed)
        assert miss.mean() < 1
        assert miss[-500:].mean() < 0.1


def test_one_freak_context_does_not_stop_learning():
    contexts = CONTEXTS.copy()
    contexts[40, 2] = 1e6
    for seed in range(10):
        learner = bco.ContextualOptimizer(bco.Ball(np.zeros(4), 10), rng=seed)
        play(learner, contexts[:2_000], lambda t, y: min(abs(y - TARGETS[t]), 30))
        np.testing.assert_allclose(learner.recommend(), BEST, atol=0.03)


@pytest.mark.parametrize(
    "background",
    [5 * CONTEXTS[:, 0], 3 * np.sin(np.arange(4_000) / 100), 50 * (np.arange(4_000) > 1_000)],
    ids=["context", "cycle", "step"],
)
def test_a_least_loss_that_varies_is_no_obstacle(background):
    miss = misses(CONTEXTS, TARGETS, change=lambda t, loss: loss + background[t])
    assert miss[-1_000:].mean() < 0.06


@pytest.mark.parametrize("name", shapes.SETS)
def test_it_plays_within_every_set_and_reaches_its_boundary(name):
    domain = shapes.build(name)
    chart = domain.rounded()
    far = normal(domain.affine_dim, seed=2)
    best = chart.backward(chart.domain.project(100 * far)) if domain.affine_dim else domain.center
    contexts = normal(3_000, domain.dim) / np.ptp(domain.sample(20, rng=0), axis=0).clip(1e-3)
    contexts[::50] *= np.resize([0, 1e-9], (60, 1))
    targets, learner = contexts @ best, bco.ContextualOptimizer(domain, rng=0)
    for t, context in enumerate(contexts):
        played = learner.ask(context)
        if t < 100 or t % 25 == 0:
            weights = learner.played_weights()
            assert shapes.outside(name, weights) < 1e-11
            assert weights @ context == pytest.approx(played, rel=1e-9, abs=1e-6)
        learner.tell(abs(played - targets[t]))
    assert shapes.outside(name, learner.recommend()) < 1e-11
    idle = abs(contexts @ domain.center - targets).mean()
    assert abs(learner.predict(contexts) - targets).mean() <= 0.02 * idle + 1e-9


def test_it_finds_the_best_weights_on_a_face_when_the_truth_is_outside():
    contexts = normal(20_000, 4)
    targets, learner = contexts @ BEST, bco.ContextualOptimizer(bco.Box(-0.45, np.ones(4)), rng=0)
    play(learner, contexts, lambda t, y: (y - targets[t]) ** 2)
    np.testing.assert_allclose(learner.recommend(), BEST.clip(-0.45), atol=0.06)


def test_a_linear_loss_is_followed_towards_its_corner():
    learner = bco.ContextualOptimizer(bco.Box(-1, np.ones(4)), rng=0)
    play(learner, CONTEXTS, lambda t, y: -y * TARGETS[t])
    assert learner.recommend() @ BEST > 0.6 * abs(BEST).sum()


def test_it_starts_from_w0_which_it_copies():
    w0 = BEST.copy()
    learner = bco.ContextualOptimizer(BALL, w0=w0, rng=0)
    w0[:] = 9
    np.testing.assert_allclose(copy.deepcopy(learner).recommend(), BEST)
    assert learner.ask(CONTEXTS[0]) == pytest.approx(TARGETS[0], abs=2e-3)
    assert misses(CONTEXTS, TARGETS, w0=BEST).mean() < 0.04


@pytest.mark.parametrize(
    ("w0", "message"), [([3, 0, 0, 0], "not in the set"), ([0], "shape"), ([np.nan] * 4, "w0")]
)
def test_a_bad_start_is_refused(w0, message):
    with pytest.raises(ValueError, match=message):
        bco.ContextualOptimizer(BALL, w0=w0)


def curved(w, x):
    return np.tanh(w[:2] @ x[:2]) + w[2:] @ x[2:]


def curved_gradient(w, x):
    return np.r_[x[:2] / np.cosh(w[:2] @ x[:2]) ** 2, x[2:]]


@pytest.mark.parametrize(
    ("model", "g"),
    [
        ("logistic", lambda w, x: expit(w @ x)),
        ("exponential", lambda w, x: np.exp(w @ x)),
        (bco.Link(lambda score: -2 * score), lambda w, x: -2 * w @ x),
        (bco.CustomModel(curved, curved_gradient), curved),
    ],
    ids=["logistic", "exponential", "link", "custom"],
)
def test_models_are_learnt_and_their_numbers_have_weights(model, g):
    learner = bco.ContextualOptimizer(BALL, model=model, rng=0)
    play(learner, CONTEXTS, lambda t, y: abs(y - g(BEST, CONTEXTS[t])))
    np.testing.assert_allclose(learner.recommend(), BEST, atol=0.03)
    played, weights = learner.ask(CONTEXTS[0]), learner.played_weights()
    assert BALL.contains(weights)
    assert g(weights, CONTEXTS[0]) == pytest.approx(played, abs=1e-12)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_it_follows_a_jump(noise):
    targets, errors = TARGETS * np.repeat([1, -1], 2_000), noise * normal(4_000, seed=1)
    learner = bco.ContextualOptimizer(BALL, rng=0)
    played = play(learner, CONTEXTS, lambda t, y: abs(y - targets[t]) + errors[t])
    assert abs(played - targets)[2_700:].mean() < 0.06


def test_it_follows_drift():
    contexts, angles = normal(10_000, 4), np.linspace(0, 2 * np.pi, 10_000)
    targets = np.cos(angles) * contexts[:, 0] + np.sin(angles) * contexts[:, 1]
    assert np.median([misses(contexts, targets, rng=seed).mean() for seed in range(5)]) < 0.12


@pytest.mark.parametrize("when", [0, 3, 7, 12, 30, 2_000])
@pytest.mark.parametrize("outlier", [1e12, -1e308, np.inf])
def test_one_outlier_does_little_harm(when, outlier):
    miss = misses(CONTEXTS, TARGETS, change=lambda t, loss: outlier if t == when else loss)
    assert miss.mean() < 2 * misses(CONTEXTS, TARGETS).mean()


@pytest.mark.parametrize("start", [0, 500])
def test_it_learns_again_after_a_constant_loss(start):
    contexts = normal(8_000, 4)
    miss = misses(contexts, contexts @ BEST, change=lambda t, x: 7 if start <= t < 3_000 else x)
    assert miss[-2_000:].mean() < 0.05


@pytest.mark.parametrize("limit", [0.3, -0.5], ids=["ahead", "around the start"])
def test_it_keeps_away_from_infinite_losses(limit):
    learner = bco.ContextualOptimizer(bco.Box(-1, 1), rng=0)
    played = play(learner, np.ones((3_000, 1)), lambda t, y: np.inf if y > limit else (y - 1) ** 2)
    assert (played[1_000:] > limit).mean() < 0.2
    assert limit - 0.1 < learner.recommend()[0] < limit + 1e-6


def test_a_timeout_that_fails_when_too_short_is_learnt():
    contexts = np.column_stack([np.ones(6_000), np.random.default_rng(0).random((6_000, 3))])
    needed, learner = contexts @ abs(BEST), bco.ContextualOptimizer(BALL, rng=0)
    played = play(learner, contexts, lambda t, y: np.inf if y < needed[t] else y)
    spare = (played - needed)[3_000:]
    assert (spare < 0).mean() < 0.2
    assert spare.mean() < 0.2


def test_sixteen_open_asks_differ_and_cost_little():
    contexts = normal(10_000, 4)
    targets, learner = contexts @ BEST, bco.ContextualOptimizer(BALL, rng=0)
    assert len({learner.ask(contexts[0]) for _ in range(16)}) == 16
    learner = bco.ContextualOptimizer(BALL, rng=0)
    play(learner, CONTEXTS, lambda t, y: abs(y - TARGETS[t]) + 0.1 * np.sin(t * t))
    assert len({learner.ask(contexts[0]) for _ in range(16)}) == 16
    late, prompt = (
        sum(misses(contexts, targets, open_asks=count, rng=seed).sum() for seed in range(20))
        for count in (16, 1)
    )
    assert late < 1.5 * prompt


def test_ten_thousand_dimensions_are_learnt():
    """Each context has the same 20 features, among many that are faint."""
    dim, rounds = 10_000, 2_000
    contexts = np.resize(0.002 * normal(97, dim), (rounds, dim))
    contexts[:, :20] = normal(rounds, 20, seed=1)
    targets = contexts[:, :20] @ normal(20, seed=2) / 5
    learner = bco.ContextualOptimizer(bco.Box(-1, np.ones(dim)), rng=0)
    bco.run(learner, absolute, rounds, contexts=contexts, data=targets)
    assert abs(learner.predict(contexts) - targets).mean() < 0.1 * abs(targets).mean()


@pytest.mark.parametrize("rounds", [2, 100])
def test_a_failing_projection_changes_nothing(rounds):
    broken = []

    def project(y):
        if broken:
            raise OSError("no licence")
        return shapes.onto_cube(y)

    domain = bco.CustomSet(project, [3, 3], 1, 2)
    model = bco.CustomModel(lambda w, x: w @ x, lambda w, x: x)
    learner, twin = (bco.ContextualOptimizer(domain, model=model, rng=0) for _ in range(2))
    for each in (learner, twin):
        play(each, CONTEXTS[:rounds, :2], lambda t, y: abs(y - 1) if t else np.inf)
    broken.append(True)
    with pytest.raises(OSError, match="no licence"):
        learner.ask([1, 2])
    broken.clear()
    futures = [play(each, CONTEXTS[:50, :2], lambda t, y: abs(y - 1)) for each in (learner, twin)]
    np.testing.assert_array_equal(*futures)


SIZES = st.sampled_from([0, 1e-300, 1e-30, 1e-6, 1, 1, 1, 1e6, 1e30, 1e90])


@settings(deadline=None)
@given(
    st.integers(0, 40),
    st.lists(st.tuples(SIZES, st.floats(min_value=-1.7e308), st.integers(1, 30)), max_size=20),
)
def test_no_contexts_or_losses_break_it(calm, script):
    learner = bco.ContextualOptimizer(BALL, rng=0)
    play(learner, CONTEXTS[:calm], lambda t, y: abs(y - TARGETS[t]))
    for size, loss, repeats in [*script, (1, 0, 5)]:
        for _ in range(repeats):
            context = CONTEXTS[learner.rounds]
            played = learner.ask(size * context)
            assert abs(played) <= 2 * size * np.linalg.norm(context) * (1 + 1e-9)
            learner.tell(loss)
        assert BALL.contains(learner.recommend())


@pytest.mark.parametrize(
    ("model", "link"),
    [(None, lambda s: s), ("logistic", expit), (bco.Link(lambda s: 0.5 - s), lambda s: 0.5 - s)],
    ids=["linear", "logistic", "falling"],
)
def test_action_bounds_hold_and_played_numbers_are_learnt_from(model, link):
    learner = bco.ContextualOptimizer(BALL, model=model, action_bounds=(0.2, 0.9), rng=0)
    targets = link(TARGETS)
    for context, target in zip(CONTEXTS, targets, strict=True):
        asked = learner.ask(context)
        assert 0.2 <= asked <= 0.9
        learner.tell((round(asked, 2) - target) ** 2, played=round(asked, 2))
    assert abs(learner.predict(CONTEXTS) - targets.clip(0.2, 0.9)).mean() < 0.02


def test_a_bad_played_number_changes_nothing():
    learner = bco.ContextualOptimizer(BALL, model="logistic", rng=0)
    learner.ask(CONTEXTS[0])
    for played, error in [(np.nan, ValueError), (1.5, ValueError), ("1", TypeError)]:
        with pytest.raises(error, match="played"):
            learner.tell(1, played=played)
    assert (learner.rounds, learner.open_asks) == (0, 1)
    with pytest.raises(ValueError, match="action_bounds"):
        bco.ContextualOptimizer(BALL, action_bounds=(1, 0))


def test_a_lagging_loss_seldom_leaves_it_worse_than_the_start():
    worse = 0
    for seed in range(20):
        learner, losses = bco.ContextualOptimizer(BALL, rng=seed), [1.0]

        def lagging(t, y, losses=losses):
            losses.append((y - TARGETS[t]) ** 2)
            return losses[-2]

        play(learner, CONTEXTS[:1_000], lagging)
        worse += np.linalg.norm(learner.recommend() - BEST) > np.linalg.norm(BEST)
    assert worse <= 5


@pytest.mark.parametrize("model", [None, "logistic"])
def test_it_leaves_a_start_that_is_outside_the_action_bounds(model):
    box, contexts = bco.Box(-5, [5, 5]), np.column_stack([np.ones(1_000), normal(1_000)])
    learner = bco.ContextualOptimizer(box, model=model, action_bounds=(0.6, 0.9), rng=0)
    play(learner, contexts, lambda t, y: (y - 0.8) ** 2)
    assert learner.predict([1, 0]) == pytest.approx(0.8, abs=0.02)
