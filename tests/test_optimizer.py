"""The default learner, on what real systems do to a tuner."""

import copy
from collections import deque

import numpy as np
import pytest
import shapes
from hypothesis import example, given, settings
from hypothesis import strategies as st
from native import noisy_quadratic, quadratic

import bcofast as bco

CUBE = bco.Box(-np.ones(4), 1)
GOAL = np.array([0.6, -0.4, 0.3, -0.5])
IDLE = GOAL @ GOAL


def bowl(t, x):
    return np.square(x - GOAL).sum()


def regrets(rounds, truth=bowl, report=None, noise=0.05, seed=0, domain=CUBE, x0=None, waiting=1):
    """The true loss of each played point, and the learner. `report` may distort what it is told."""
    learner, asks, losses = bco.Optimizer(domain, x0=x0, rng=seed), deque(), []
    errors = noise * np.random.default_rng(seed).standard_normal(rounds)
    for t in range(rounds):
        while len(asks) < waiting:
            asks.append((learner.ask(), learner.ticket))
        x, ticket = asks.popleft()
        losses.append(truth(t, x))
        seen = losses[-1] + errors[t]
        learner.tell(report(t, x, seen) if report else seen, ticket=ticket)
    return np.array(losses), learner


def mean_regret(rounds, seeds=6, **options):
    return np.mean([regrets(rounds, seed=seed, **options)[0].sum() for seed in range(seeds)])


def test_regret_on_a_bowl_is_near_the_best_possible():
    """Probing at the ideal radius for a known curvature would cost about 1.4 d σ √T."""
    assert mean_regret(5_000) < 2.2 * 1.4 * 4 * 0.05 * 5_000**0.5


def test_regret_keeps_growing_as_a_square_root_in_a_long_run():
    data = np.r_[GOAL, 0.05 * np.random.default_rng(0).standard_normal(2_000_000)]
    trace = bco.minimize(noisy_quadratic, CUBE, rounds=2_000_000, data=data, best=GOAL, rng=0).trace
    assert trace.regret[-1] < 2.5 * 1.4 * 4 * 0.05 * 2_000_000**0.5


def test_without_noise_it_converges():
    losses, learner = regrets(300, noise=0)
    assert losses.sum() < 20 * IDLE
    np.testing.assert_allclose(learner.recommend(), GOAL, atol=1e-3)


@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1000), (1e-60, 0), (1e60, -1e62)]
)
def test_the_losss_scale_and_offset_do_not_matter(scale, offset):
    distorted = mean_regret(600, report=lambda t, x, loss: scale * loss + offset)
    assert distorted == pytest.approx(mean_regret(600), rel=0.02)


@pytest.mark.parametrize("budget", [False, True])
def test_units_do_not_matter(budget):
    def regret(units, shift):
        rows = {"A_ub": [1 / units], "b_ub": [1 + (shift / units).sum()]} if budget else {}
        domain = bco.Polytope(**rows, lb=shift - units, ub=shift + units)
        return mean_regret(600, truth=lambda t, x: bowl(t, (x - shift) / units), domain=domain)

    plain = regret(np.ones(4), np.zeros(4))
    assert regret(np.array([1e-6, 1, 1e3, 1e9]), np.array([0, 7, -1e5, 1e9])) == pytest.approx(
        plain, rel=0.1
    )


@pytest.mark.parametrize("name", shapes.SETS)
def test_it_reaches_an_optimum_on_a_face_of_any_set(name):
    domain = shapes.build(name)
    chart, k = domain.rounded(), domain.affine_dim
    goal = 2 * chart.domain.outer_radius * np.cos(np.arange(k)) / max(k, 1) ** 0.5
    floor = np.square(chart.domain.project(goal) - goal).sum()
    points = []

    def truth(t, x):
        points.append(x)
        return np.square(chart.forward(x) - goal).sum() - floor

    idle = goal @ goal - floor
    losses, learner = regrets(1_500, truth, noise=0.01 * idle, domain=domain)
    assert shapes.outside(name, points) <= (0 if name.startswith(("box", "interval")) else 1e-12)
    assert truth(0, learner.recommend()) <= 0.02 * idle
    assert losses.mean() <= 0.08 * idle


def test_shares_are_never_negative_and_a_vertex_is_played_exactly():
    result = bco.minimize(lambda x: x @ [3, 1, 2, 5], bco.Simplex(4), rounds=300, rng=0)
    assert result.trace.x.min() == 0
    np.testing.assert_allclose(result.x, [0, 1, 0, 0], atol=1e-9)


@pytest.mark.parametrize("x0", [[0.1, -0.7, 0.3, 0.9], [1, 1, -1, 1]])
def test_it_starts_at_x0_and_takes_no_wild_steps(x0):
    for seed in range(10):
        learner = bco.Optimizer(CUBE, x0=x0, rng=seed)
        assert learner.recommend().tolist() == x0
        x = bco.run(learner, bowl, 5).trace.x
        assert x[0].tolist() == x0
        assert np.linalg.norm(np.diff(x, axis=0), axis=1).max() < 0.35 * 2 * CUBE.outer_radius


@pytest.mark.parametrize(
    ("x0", "message"),
    [([0, 0, 0, 1.001], "outside the set"), ([0, 0], "shape"), ([np.nan] * 4, "NaN")],
)
def test_a_bad_x0_is_refused(x0, message):
    with pytest.raises(ValueError, match=f"x0.*{message}"):
        bco.Optimizer(CUBE, x0=x0)


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("when", [30, 2_000])
def test_it_follows_a_jump(noise, when):
    losses, _ = regrets(when + 600, lambda t, x: bowl(t, x if t < when else -x), noise=noise)
    assert losses[when:].sum() < 70 * IDLE
    assert losses[-200:].mean() < 0.03 * IDLE


@pytest.mark.parametrize("noise", [0, 0.05])
def test_it_follows_drift(noise):
    losses, _ = regrets(6_000, lambda t, x: bowl(t, x + GOAL * (1 - np.cos(t / 600))), noise=noise)
    assert losses[1_000:].mean() < 0.05 * IDLE


def test_after_a_load_flips_it_ends_no_worse_than_its_start():
    """Three queues share 30 servers. The old optimum starves the newly busy one."""
    domain, x0 = bco.Polytope([[1, 1, 1]], [30], lb=1), np.full(3, 10.0)

    def delay(t, x):
        busy = np.roll([8.5, 4, 1], t // 400) / x
        return np.sum(1 / (1 - np.minimum(busy, 0.95)) + 400 * np.maximum(busy - 0.95, 0))

    def worst_stage(seed):
        errors = np.random.default_rng(seed).lognormal(0, 0.15, 1_200)
        losses, _ = regrets(
            1_200, delay, lambda t, x, loss: loss * errors[t], 0, seed, domain=domain, x0=x0
        )
        return losses.reshape(3, 400)[:, 200:].mean(axis=1).max() / delay(0, x0)

    shares = [worst_stage(seed) for seed in range(30)]
    assert np.median(shares) < 0.8
    assert np.quantile(shares, 0.9) < 1


@pytest.mark.parametrize("size", [1e3, -1e3, 1e30])
@pytest.mark.parametrize("when", [0, 1, 4, 20, 400])
def test_one_outlier_costs_little(when, size):
    hurt = mean_regret(800, report=lambda t, x, loss: size if t == when else loss)
    assert hurt < mean_regret(800) + 15 * IDLE


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(("first", "length"), [(0, 3), (0, 12), (500, 5), (500, 40)])
def test_it_recovers_from_a_warm_up_or_an_outage(first, length, noise):
    def report(t, x, loss):
        return 1e4 * (1 + loss) if first <= t < first + length else loss

    for seed in range(4):
        losses, _ = regrets(first + 800, report=report, noise=noise, seed=seed)
        assert losses[-200:].mean() < 0.03 * IDLE


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_trend_that_no_choice_affects_does_not_mislead_it(noise):
    losses, _ = regrets(3_000, report=lambda t, x, loss: loss + t / 100, noise=noise)
    assert losses[1_000:].mean() < 0.05 * IDLE


@pytest.mark.parametrize("first", [0, 300])
def test_it_survives_a_constant_loss_and_learns_after_it(first):
    losses, _ = regrets(4_000, report=lambda t, x, loss: 7.0 if first <= t < 3_000 else loss)
    assert losses[-300:].mean() < 0.03 * IDLE


def test_a_loss_that_is_only_hit_or_miss_is_learnt():
    coins = np.random.default_rng(0).random(10_000)

    def failure_rate(t, x):
        return 0.03 + 0.3 * np.tanh(bowl(t, x))

    def report(t, x, loss):
        return float(coins[t] < loss)

    regret = mean_regret(10_000, truth=failure_rate, report=report, noise=0) / 10_000 - 0.03
    assert regret < 0.35 * (failure_rate(0, np.zeros(4)) - 0.03)


def test_failed_measurements_are_skipped():
    losses, learner = regrets(1_000, report=lambda t, x, loss: np.nan if t % 20 == 0 else loss)
    assert learner.failed == 50
    assert losses[-300:].mean() < 0.02 * IDLE


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(
    ("is_bad", "floor"),
    [
        (lambda t, x: x[0] > 0.3, 0.09),  # it holds the optimum
        (lambda t, x: x[0] < 0.2, 0),  # it holds the start
        (lambda t, x: x[0] > 0.3 and t > 500, 0.09),  # it appears later
        (lambda t, x: t % 10 == 7, 0),  # it is no region at all
    ],
)
def test_it_leaves_a_region_of_infinite_loss(is_bad, floor, noise):
    refused = []

    def report(t, x, loss):
        refused.append(is_bad(t, x))
        return np.inf if refused[-1] else loss

    losses, learner = regrets(2_000, report=report, noise=noise)
    assert np.mean(refused[-500:]) < 0.12
    assert not is_bad(2_000, learner.recommend())
    assert losses[-500:].mean() < floor + 0.15 * IDLE


def walled(x, best=20):
    """Zero at `best`, with a wall below it and a gentle slope above."""
    return np.sum(5 * (best / x + x / best) - 10)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("waiting", [1, 4])
@pytest.mark.parametrize(("high", "x0"), [(4096, 10), (1e5, 10), (1e8, 10), (1e5, 1), (1e5, 5e4)])
def test_it_finds_a_narrow_valley_in_a_generous_range(high, x0, waiting, noise):
    options = {"domain": bco.Box([1], [high]), "x0": [x0], "waiting": waiting, "noise": noise}
    for seed in range(4):
        losses, learner = regrets(800, lambda t, x: walled(x), seed=seed, **options)
        tolerance = max(0.2, 0.002 * walled(np.array(x0)))
        assert walled(learner.recommend()) < tolerance
        assert np.median(losses[-100:]) < tolerance


@pytest.mark.parametrize("rows", [{}, {"A_ub": [[0, 0, 1, 1]], "b_ub": [1]}])
def test_it_magnifies_only_the_axes_that_need_it(rows):
    domain = bco.Polytope(**rows, lb=[1, 1, 0, 0], ub=[1e5, 1e4, 1, 1])

    def truth(t, x):
        return walled(x[:2], np.array([20, 50])) + 20 * np.square(x[2:] - [0.2, 0.8]).sum()

    for seed in range(4):
        _, learner = regrets(1_500, truth, seed=seed, domain=domain, x0=[10, 100, 0.4, 0.4])
        assert truth(0, learner.recommend()) < 0.3


@pytest.mark.parametrize("noise", [0, 0.1])
def test_it_follows_a_narrow_valley_that_moves_far(noise):
    def truth(t, x):
        return walled(x, 20 if t < 400 else 20_000)

    runs = [regrets(1_500, truth, None, noise, seed, bco.Box([1], 1e5), [10]) for seed in range(9)]
    gaps = [truth(1_500, learner.recommend()) for _, learner in runs]
    assert np.median(gaps) < 0.2
    assert max(gaps) < 0.01 * truth(1_500, 20)


def test_it_finds_a_narrow_valley_in_twenty_dimensions():
    domain, x0 = bco.Box(np.ones(20), 1e5), np.full(20, 10)
    _, learner = regrets(2_000, lambda t, x: walled(x), domain=domain, x0=x0)
    assert walled(learner.recommend()) < 0.05 * walled(x0)


@pytest.mark.parametrize(
    "shift", [lambda t: 2.0, lambda t: 1 - np.cos(t / 400)], ids=["jump", "drift"]
)
def test_it_zooms_out_again_when_a_sharp_optimum_moves(shift):
    def truth(t, x):
        return abs(x - GOAL + (GOAL * shift(t - 1_500) if t > 1_500 else 0)).sum()

    late = [regrets(2_500, truth, noise=0, seed=seed)[0][-500:] for seed in range(6)]
    assert np.median(late) < 0.1 * abs(GOAL).sum()


def test_a_copy_continues_alike_while_it_zooms():
    learner = bco.Optimizer(bco.Box([1, 1], 1e5), x0=[10, 100], rng=0)
    for _ in range(40):
        twin = copy.deepcopy(learner)
        x, same = (bco.run(each, lambda t, x: walled(x), 3).trace.x for each in (learner, twin))
        np.testing.assert_array_equal(x, same)
    assert walled(learner.recommend()) < walled(np.array([10, 100]))


def test_sixteen_open_asks_differ_and_cost_little():
    one, sixteen = (mean_regret(10_000, 24, noise=0.1, waiting=n) for n in (1, 16))
    assert sixteen < 1.5 * one
    learner = bco.Optimizer(CUBE, rng=0)
    for rounds in (0, 500):  # at the start, and at a vertex
        bco.run(learner, lambda t, x: x.sum(), rounds)
        assert len({tuple(learner.ask()) for _ in range(16)}) == 16


@pytest.mark.parametrize(("dim", "rounds", "share"), [(40, 3_000, 0.01), (300, 10_000, 0.03)])
def test_the_cheaper_forms_learn_and_copy(dim, rounds, share):
    goal = 0.6 * np.cos(np.arange(dim))
    learner = bco.Optimizer(bco.Box(-np.ones(dim), 1), rng=0)
    bco.run(learner, quadratic, rounds // 2, data=goal)
    twin = copy.deepcopy(learner)
    x, same = (bco.run(each, quadratic, rounds // 2, data=goal).x for each in (learner, twin))
    assert np.square(x - goal).sum() < share * goal @ goal
    np.testing.assert_array_equal(x, same)


@settings(max_examples=150)
@given(
    st.sampled_from(["interval", "ball", "simplex", "triangle"]),
    st.lists(st.floats(allow_infinity=False) | st.just(np.inf) | st.floats(0, 1), max_size=60),
)
@example("triangle", [np.inf, 0, 0, 2644297481391.0, 1, 24259435292988.0, np.inf])
def test_no_losses_can_throw_it_out_of_the_set(name, losses):
    domain = shapes.build(name)
    learner, goal = bco.Optimizer(domain, rng=0), domain.sample(1, rng=0)[0]
    for loss in losses * 3:
        assert shapes.outside(name, learner.ask()) < 1e-12
        learner.tell(loss)
    result = bco.run(learner, quadratic, 300, data=goal)
    assert shapes.outside(name, np.vstack([result.trace.x, result.x])) < 1e-12


@pytest.mark.parametrize("name", ["interval", "ball", "simplex", "triangle"])
def test_it_nearly_always_recovers_from_nonsense(name):
    domain, random, recovered = shapes.build(name), np.random.default_rng(0), 0
    for seed in range(50):
        learner, goal = bco.Optimizer(domain, rng=seed), domain.sample(1, rng=seed)[0]
        powers = random.uniform(-3, random.choice([0, 5, 50, 300]), random.integers(1, 60))
        for loss in random.choice([-1, 1, np.inf], len(powers), p=[0.45, 0.45, 0.1]) * 10**powers:
            learner.ask()
            learner.tell(loss)
        x = bco.run(learner, quadratic, 3_000, data=goal).x
        recovered += np.linalg.norm(x - goal) < 0.1 * domain.outer_radius
    assert recovered >= 47


def test_minimize_is_run_with_the_default():
    expected = bco.run(bco.Optimizer(CUBE, x0=GOAL / 2, rng=3), bowl, 50)
    result = bco.minimize(lambda x: bowl(0, x), CUBE, rounds=50, x0=GOAL / 2, rng=3, best=GOAL)
    np.testing.assert_array_equal(result.trace.x, expected.trace.x)
    assert result.regret == expected.total_loss
    native = bco.minimize(quadratic, CUBE, rounds=200, data=GOAL, rng=0)
    np.testing.assert_allclose(native.x, GOAL, atol=0.01)
