"""Each statistical part alone, against a dense reference in NumPy or SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize, special, stats

from bcofast.estimation import constants
from bcofast.estimation.curvature import Curvature
from bcofast.estimation.failures import Failures
from bcofast.estimation.noise import Noise
from bcofast.estimation.observations import Observations
from bcofast.estimation.regression import Information, Posterior, Terms
from bcofast.estimation.tracking import ChangePoints, Drift, SlopeFilter

TUNED = constants.values()
SLOPES, POLICY, LEVELS, BOWL, AXES, CUBES, PAIRS, ALONG, ACROSS = range(9)
RESPONSES = 3
# On both sides of each multiple of four and of eight, where the blocks end.
SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 12, 13, 15, 16, 17, 23, 24, 25, 33]
# Coordinates, and the curved ones. Beyond 14 a stiff direction replaces the pairs, and beyond 32
# there are no cubes.
PAIRED = [(1, 1), (3, 0), (3, 1), (2, 2), (6, 4), (14, 14)]
STIFF = [(15, 15), (20, 17), (32, 32), (35, 33)]

randoms = st.integers(0, 2**32 - 1).map(np.random.default_rng)
quick = settings(max_examples=25)


def each_shape(shapes):
    return pytest.mark.parametrize(("dim", "curved"), shapes)


def close(actual, expected, tolerance=1e-9):
    """To within a share of the largest entry."""
    scale = max(np.max(np.abs(expected), initial=0), 1)
    assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def padded(n):
    return -(-n // 8) * 8


def embedded(matrix, rows, columns):
    out = np.zeros((rows, columns))
    out[: matrix.shape[0], : matrix.shape[1]] = matrix
    return out


def symmetric(upper):
    return np.triu(upper) + np.triu(upper, 1).T


def orthogonal(random, n):
    return np.linalg.qr(random.normal(size=(n, n)))[0]


# Matrices.


@pytest.mark.parametrize("count", [0, 1, 6, 67])
def test_add_gram(parts, level, count):
    random = np.random.default_rng(count)
    for n in SIZES:
        stride = padded(n) + 8 * (n % 2)
        rows, before = random.normal(size=(count, stride)), random.normal(size=(stride, stride))
        out = before.copy()
        parts.add_gram(out, -0.7, rows, n)
        close(np.triu(out[:n, :n]), np.triu((before - 0.7 * rows.T @ rows)[:n, :n]), 1e-13)
        assert_array_equal(out[padded(n) :], before[padded(n) :])
        assert_array_equal(out[:, padded(n) :], before[:, padded(n) :])


def test_factor_whole_and_in_part(parts, level):
    random = np.random.default_rng(0)
    for n in SIZES:
        X, stride = random.normal(size=(2 * n + 3, n)), padded(n) + 8 * (n % 2)
        for rows in {n, n - 1, n // 2, 1}:
            U = random.normal(size=(stride, stride))  # only the upper triangle may be read
            U[np.triu_indices(n)] = (X.T @ X)[np.triu_indices(n)]
            before = U.copy()
            parts.factor(U, rows, n)
            close(U[:rows, :n], linalg.cholesky(X.T @ X)[:rows], 1e-12)
            assert_array_equal(U[rows + 3 :], before[rows + 3 :])


@given(randoms, st.sampled_from(SIZES))
def test_factor_gives_a_zero_row_for_a_direction_without_variance(parts, random, n):
    X = random.normal(size=(3 * n + 5, n)) * 10 ** random.uniform(-6, 6, n)
    lost = random.random(n) < 0.3
    for j in np.flatnonzero(lost):  # each is zero, or a multiple of an earlier column
        X[:, j] = random.choice([0, -2]) * X[:, random.integers(j)] if j else 0
    U = embedded(np.triu(X.T @ X), padded(n), padded(n))
    parts.factor(U, n, n)
    sizes = np.linalg.norm(X, axis=0) + 1e-100
    assert_array_equal(~U[:n, :n].any(axis=1), lost)
    close((U[:n, :n] / sizes).T @ (U[:n, :n] / sizes), (X / sizes).T @ (X / sizes))


@given(randoms, st.sampled_from(SIZES[1:]))
def test_factor_reproduces_a_matrix_of_low_rank(parts, random, n):
    X = random.normal(size=(random.integers(1, n), n))
    U = embedded(np.triu(X.T @ X), padded(n), padded(n))
    parts.factor(U, n, n)
    close(U[:n, :n].T @ U[:n, :n], X.T @ X, 1e-6)


@pytest.mark.parametrize("is_triangular", [False, True])
def test_solve_lower(parts, level, is_triangular):
    random = np.random.default_rng(0)
    for n in SIZES:
        columns = n if is_triangular else random.choice(SIZES)
        stride, X = padded(max(n, columns)), random.normal(size=(2 * n + 3, n))
        U, B = linalg.cholesky(X.T @ X), random.normal(size=(n, columns))
        B = np.tril(B) if is_triangular else B
        out = embedded(B, stride, stride)
        parts.solve_lower(out, embedded(U, stride, stride), n, columns, is_triangular)
        close(out[:n, :columns], linalg.solve_triangular(U, B, trans="T"), 1e-12)


def test_solve_lower_leaves_out_a_zero_row(parts):
    random, live = np.random.default_rng(0), np.arange(8) != 2
    U, B = np.triu(random.uniform(1, 2, (8, 8))) * live[:, None], random.normal(size=(8, 8))
    expected = np.zeros((8, 8))
    expected[live] = linalg.solve_triangular(U[live][:, live], B[live], trans="T")
    parts.solve_lower(B, U, 8, 8, False)
    close(B, expected)


# Terms.


def new_terms(parts, random, dim, curved):
    """Returns its stiff direction too, which is random, or None."""
    terms = Terms(dim, curved)
    direction = parts.kept(terms).get("direction")
    if direction is not None:
        direction[:] = orthogonal(random, curved)[0]
    return terms, direction


def features_of(parts, terms, offsets):
    features = np.zeros((len(offsets), terms.size))
    for row, u in zip(features, offsets, strict=True):
        parts.write(terms, row, u)
    return features


def hessian_of(parts, terms, coefficients):
    """At the origin, by central differences, which are exact for a cubic."""
    steps = np.eye(terms.dim)[: terms.curved]

    def even_part(sign):
        offsets = (steps[:, None] + sign * steps).reshape(-1, terms.dim)
        features = features_of(parts, terms, offsets) + features_of(parts, terms, -offsets)
        return (features @ coefficients).reshape(terms.curved, terms.curved)

    return (even_part(1) - even_part(-1)) / 4


def random_move(random, dim):
    return random.normal(size=dim), np.exp(random.uniform(-1, 1, dim))


def test_terms_with_a_context_move_exactly(parts):
    random, terms = np.random.default_rng(0), Terms(3, 2, 4, 2)
    offsets, (step, ratios) = random.normal(size=(6, 7)), random_move(random, 7)
    features, coefficients = features_of(parts, terms, offsets), random.normal(size=terms.size)
    close(features[0, 3:13], np.r_[np.outer(offsets[0, :3], offsets[0, 3:5]).flat, offsets[0, 3:]])
    before = features @ coefficients
    parts.move_coefficients(terms, coefficients, step, ratios)
    after = features_of(parts, terms, (offsets - step) / ratios) @ coefficients
    close(np.diff(after), np.diff(before))


@each_shape(PAIRED + STIFF)
def test_features(parts, dim, curved):
    random = np.random.default_rng(dim)
    terms, direction = new_terms(parts, random, dim, curved)
    u = random.normal(size=dim)
    v = u[:curved]
    groups = [u, [], [], [v @ v / 2] if curved else [], v**2 / 2 if curved > 1 else []]
    groups.append(v**3 / 6 if curved <= 32 else [])
    if direction is None:
        groups += [np.outer(v, v)[np.tril_indices(curved, -1)], [], []]
    else:
        along = direction @ v
        groups += [[], [along**2 / 2], along * (v - along * direction)]
    assert (direction is None) == ((dim, curved) in PAIRED)
    assert_array_equal(np.diff(parts.starts(terms)), [len(group) for group in groups])
    close(features_of(parts, terms, [u])[0], np.concatenate(groups))


@each_shape(PAIRED + STIFF)
def test_moved_coefficients_give_the_same_function_but_for_a_constant(parts, dim, curved):
    random = np.random.default_rng(dim)
    terms, _ = new_terms(parts, random, dim, curved)
    coefficients, offsets = random.normal(size=terms.size), random.normal(size=(30, dim))
    parts.turn(terms, coefficients)
    step, ratios = random_move(random, dim)
    before = features_of(parts, terms, [step, *offsets]) @ coefficients
    parts.move_coefficients(terms, coefficients, step, ratios)
    after = features_of(parts, terms, (offsets - step) / ratios) @ coefficients
    close(after, before[1:] - before[0])


@each_shape(PAIRED + STIFF)
def test_moved_features_are_those_of_the_moved_offset(parts, dim, curved):
    random = np.random.default_rng(dim)
    terms, _ = new_terms(parts, random, dim, curved)
    u, (step, ratios) = random.normal(size=dim), random_move(random, dim)
    features, moved, origin = features_of(parts, terms, [u, (u - step) / ratios, -step / ratios])
    parts.move_features(terms, features, step, ratios)
    end = parts.starts(terms)[ALONG]
    close(features[:end], (moved - origin)[:end])


@each_shape([shape for shape in PAIRED if shape[1]])
def test_the_curvature_is_the_hessian(parts, dim, curved):
    terms, matrix = Terms(dim, curved), np.full((curved, curved), np.nan)
    coefficients = np.random.default_rng(dim).normal(size=terms.size)
    parts.write_curvature(terms, matrix, coefficients)
    hessian = hessian_of(parts, terms, coefficients)
    close(matrix, hessian)
    close(parts.mean_curvature(terms, coefficients), np.linalg.eigvalsh(hessian).mean())


@pytest.mark.parametrize("along", [-3, 0, 0.1, 50])
def test_turning_finds_the_leading_eigenvector(parts, along):
    random = np.random.default_rng(0)
    terms, direction = new_terms(parts, random, 17, 15)
    first, coefficients = parts.starts(terms)[ALONG], np.zeros(terms.size)
    coefficients[first:] = along, *random.normal(size=15)
    values, vectors = np.linalg.eigh(hessian_of(parts, terms, coefficients))
    parts.turn(terms, coefficients)
    close(coefficients[first], values[-1])
    close(np.outer(direction, direction), np.outer(vectors[:, -1], vectors[:, -1]))
    assert not coefficients[first + 1 :].any()


@quick
@given(randoms, st.sampled_from([15, 24]))
def test_a_planted_stiff_direction_is_found(parts, random, dim):
    terms, planted = Terms(dim, dim), orthogonal(random, dim)[0]
    offsets = 0.1 * random.normal(size=(1000, dim))
    losses = 7 + 50 * (offsets @ planted) ** 2 + (offsets**2).sum(axis=1)
    losses += 0.05 * random.normal(size=1000)
    for _ in range(2):
        parts.seek_direction(terms, embedded(offsets, 1000, padded(dim)), losses)
    direction = parts.kept(terms)["direction"]
    close(direction @ direction, 1)
    assert abs(direction @ planted) > 0.9


def test_equal_losses_leave_the_stiff_direction_of_unit_length(parts):
    terms = Terms(16, 16)
    for offsets in np.zeros((40, 16)), np.random.default_rng(0).normal(size=(40, 16)):
        parts.seek_direction(terms, offsets, np.ones(40))
        close(np.linalg.norm(parts.kept(terms)["direction"]), 1)


# Information and Posterior.


def inform(parts, rows, variances, drift):
    """Each row is features and then responses. Returns the differenced rows too."""
    size, stride = rows.shape[1] - RESPONSES, padded(rows.shape[1])
    data, differenced = Information(size), np.zeros((len(rows), stride))
    rows = embedded(rows, len(rows), stride)
    for out, row, variance in zip(differenced, rows, variances, strict=True):
        parts.difference(data, out, row, variance, drift)
    parts.add_gram(parts.kept(data)["gram"].reshape(stride, stride), 1, differenced, stride)
    return data, differenced


def contents(parts, data, size):
    """The Gram matrix, the running means and the level's precision."""
    state, n = parts.snapshot(data), size + RESPONSES
    gram = symmetric(state["gram"].reshape(padded(n), -1)[:n, :n])
    return gram, state["means"][:n], state["level_precision"][0]


def error_covariance(variances, drift):
    """Of the noise plus a random walk, which is measured from its last value."""
    ages = np.arange(len(variances))[::-1]
    return np.diag(variances) + drift * np.minimum.outer(ages, ages)


def whitened_contrasts(variances, drift):
    """Row i compares observation i + 1 with those before it. The rows' errors are white."""
    steps = np.diff(np.eye(len(variances)), axis=0)
    covariance = steps @ error_covariance(variances, drift) @ steps.T
    return linalg.solve_triangular(np.linalg.cholesky(covariance), steps, lower=True)


drifts = st.sampled_from([0, 1e-3, 0.3, 10])


@given(randoms, st.sampled_from(SIZES), st.integers(1, 60), drifts)
def test_information_is_generalised_least_squares(parts, random, size, n, drift):
    rows, variances = 3 + random.normal(size=(n, size + RESPONSES)), random.uniform(1, 30, n)
    gram, means, precision = contents(parts, inform(parts, rows, variances, drift)[0], size)
    inverse = np.linalg.inv(error_covariance(variances, drift))
    close(precision, inverse.sum())
    close(means, inverse.sum(axis=0) @ rows / inverse.sum())
    close(gram, (rows - means).T @ inverse @ (rows - means))


@given(randoms, st.sampled_from(SIZES), st.integers(2, 60), drifts)
def test_the_posterior_is_that_of_a_gaussian_process(parts, random, size, n, drift):
    rows, variances = random.normal(size=(n, size + RESPONSES)), random.uniform(1, 30, n)
    prior_mean = random.normal(size=size) * (random.random(size) < 0.7)
    prior_sd, blend = 10 ** random.uniform(-2, 1, size), random.random(RESPONSES)
    noise = 10 ** random.uniform(-1, 1)
    (data, differenced), posterior = inform(parts, rows, variances, drift), Posterior(size)
    evidence, mean, root = parts.solve_posterior(
        posterior, data, prior_mean, prior_sd, blend, noise
    )

    contrasts = whitened_contrasts(variances, drift) @ rows / noise
    X, y, prior = contrasts[:, :size], contrasts[:, size:] @ blend, np.diag(prior_sd**2)
    marginal, errors = X @ prior @ X.T + np.eye(n - 1), y - X @ prior_mean
    gain = np.linalg.solve(marginal, X @ prior).T
    covariance = prior - gain @ X @ prior
    close(mean, prior_mean + gain @ errors, 1e-7)
    close(root.T @ root, covariance, 1e-7)
    fitted = stats.multivariate_normal(cov=marginal).logpdf(errors)
    close(evidence, fitted - stats.norm.logpdf(errors).sum(), 1e-7)

    written, features = np.empty(size), random.normal(size=size)
    parts.write_variances(posterior, written)
    close(written, np.diag(covariance), 1e-7)
    close(parts.posterior_variance(posterior, features), features @ covariance @ features, 1e-7)
    leverages = np.empty(min(n, differenced.shape[1]))
    parts.write_leverages(posterior, leverages, differenced[: len(leverages)], noise)
    close(leverages, [0, *np.diag(X @ gain)][: len(leverages)], 1e-7)


def test_the_posterior_of_collinear_terms_fits_losses_without_noise(parts):
    """The bowl is the sum of the axes' terms, so only the prior tells them apart."""
    random, terms = np.random.default_rng(0), Terms(5, 5)
    X = features_of(parts, terms, random.normal(size=(200, 5)))
    y = X @ random.normal(size=terms.size)
    data, _ = inform(parts, np.column_stack([X, y, y, y]), np.ones(200), 0)
    evidence, mean, root = parts.solve_posterior(Posterior(terms.size), data, 0, 1, [1, 0, 0], 1e-9)
    close(X @ mean, y, 1e-8)
    assert 0 < evidence < np.inf
    assert (np.linalg.norm(root, axis=0) <= 1).all()


@given(randoms, st.sampled_from(SIZES), st.floats(0.01, 0.98))
def test_forgetting_is_a_random_step_of_the_slopes(parts, random, size, share):
    n, slopes = 2 * size + 10, random.integers(1, size + 1)
    data, _ = inform(parts, random.normal(size=(n, size + RESPONSES)), np.ones(n), 0.01)
    gram, means, precision = contents(parts, data, size)
    parts.forget(data, slopes, share)
    # The step's covariance is in proportion to the slopes' own, given the other terms.
    covariance = np.linalg.inv(gram[:size, :size])
    mean = covariance @ gram[:size, size:]
    covariance[:slopes, :slopes] += share / (1 - share) * np.linalg.inv(gram[:slopes, :slopes])
    after, later_means, later_precision = contents(parts, data, size)
    close(np.linalg.inv(after[:size, :size]), covariance)
    close(np.linalg.solve(after[:size, :size], after[:size, size:]), mean)
    close(later_precision, (1 - share) * precision)
    assert_array_equal(later_means, means)


@each_shape(PAIRED + STIFF)
def test_moved_information_is_that_of_the_moved_rows(parts, dim, curved):
    random = np.random.default_rng(dim)
    terms, _ = new_terms(parts, random, dim, curved)
    offsets, responses = random.normal(size=(40, dim)), random.normal(size=(40, RESPONSES))
    variances, (step, ratios) = random.uniform(1, 5, 40), random_move(random, dim)

    def information(offsets):
        features = features_of(parts, terms, offsets)
        features[:, parts.starts(terms)[ALONG] :] = 0  # these are fixed before any move
        return inform(parts, np.hstack([features, responses]), variances, 0.1)[0]

    data, refitted = information(offsets), information((offsets - step) / ratios)
    parts.move_information(data, terms, step, ratios)
    for pair in zip(*(contents(parts, each, terms.size) for each in (data, refitted)), strict=True):
        close(*pair)


@quick
@given(randoms, st.sampled_from(SIZES))
def test_fixed_terms_are_subtracted_from_the_responses(parts, random, size):
    rows, variances = random.normal(size=(30, size + RESPONSES)), random.uniform(1, 5, 30)
    first, coefficients = random.integers(size + 1), random.normal(size=size)
    data, _ = inform(parts, rows, variances, 0.1)
    parts.fix(data, first, coefficients)
    rows[:, size:] -= np.outer(rows[:, first:size] @ coefficients[first:], [1, 0, 1])
    rows[:, first:size] = 0
    gram, means, _ = contents(parts, data, size)
    expected, expected_means, _ = contents(parts, inform(parts, rows, variances, 0.1)[0], size)
    close(gram[:size], expected[:size])  # nothing reads the responses' own products
    close(means, expected_means)


# Tracking.


def new_filter(parts, sds, is_diagonal):
    """Its slopes and its level are independent, with mean zero. The level has variance one."""
    size = len(sds)
    filter = SlopeFilter(size, is_diagonal)
    state = parts.kept(filter)
    root = embedded(np.diag(sds), padded(size), padded(size))
    state["root"][:], state["level"][:] = np.diag(root) if is_diagonal else root.ravel(), (0, 1)
    return filter


@pytest.mark.parametrize("is_diagonal", [False, True])
@quick
@given(random=randoms, size=st.sampled_from(SIZES), forgetting=st.sampled_from([0, 0.05]))
def test_the_filter_is_kalmans(parts, is_diagonal, random, size, forgetting):
    sds = random.uniform(0.3, 3, size)
    filter = new_filter(parts, sds, is_diagonal)
    state = parts.kept(filter)
    mean, P = np.zeros(size + 1), np.diag([1, *sds**2])  # the level at the origin comes first
    for _ in range(25):
        u, loss, noise = 1 + random.normal(size=size), random.normal(), random.uniform(0.1, 2)
        state["level"][1] += 0.02
        P[0, 0] += 0.02
        innovation, h = parts.compare(filter, u, loss), np.append(1, u)
        close(innovation["error"], loss - h @ mean)
        close(innovation["slope_variance"] + state["level"][1], h @ P @ h)
        parts.update(filter, innovation, noise, forgetting)
        gain = P @ h / (h @ P @ h + noise)
        mean, P = mean + gain * (loss - h @ mean), P - np.outer(gain, h @ P)
        # The slopes' covariance is inflated or cut down, and the level given the slopes is kept.
        slopes = np.diag(np.diag(P)[1:]) if is_diagonal else P[1:, 1:]
        regression = np.linalg.solve(P[1:, 1:], P[1:])
        P += regression.T @ ((1 + forgetting / 2) ** 2 * slopes - P[1:, 1:]) @ regression
    close(state["slopes"][:size], mean[1:])
    draws = np.zeros((size, padded(size)))
    for out, normals in zip(draws, np.eye(size), strict=True):
        parts.draw(filter, out, normals)
    close((draws.T @ draws)[:size, :size], P[1:, 1:])


def track(parts, random, slopes, has_rivals=True):
    """Returns the rivals' wins, and the mean squared error of the slopes in the last half."""
    n, size = slopes.shape
    filter, drift = new_filter(parts, np.ones(size), False), Drift(size)
    state, offsets = parts.kept(filter), random.normal(size=(n, size))
    losses = (offsets * slopes).sum(axis=1) + random.normal(size=n)
    wins, estimates = 0, np.empty((n, size))
    for t in range(n):
        rate = parts.drift_state(drift)["rate"]
        innovation = parts.compare(filter, offsets[t], losses[t])
        variance = 1 + state["level"][1] + innovation["slope_variance"]
        parts.update(filter, innovation, 1, rate)
        if has_rivals:
            wins += parts.watch_drift(drift, filter, innovation, variance, 1 / (1 / (t + 1) + rate))
        estimates[t] = state["slopes"][:size]
    return wins, np.mean((estimates - slopes)[n // 2 :] ** 2)


@pytest.mark.parametrize("size", [1, 3, 9])
def test_rivals_win_when_the_slopes_move(parts, size):
    random = np.random.default_rng(size)
    slopes = np.outer(np.linspace(0, 6, 2000), random.choice([-1, 1], size))
    wins, error = track(parts, random, slopes)
    assert wins > 0
    assert error < 0.2 * track(parts, random, slopes, has_rivals=False)[1]


def test_rivals_seldom_win_when_the_slopes_stay(parts):
    random = np.random.default_rng(0)
    runs = [track(parts, random, np.tile(random.normal(size=3), (1000, 1))) for _ in range(20)]
    wins, errors = np.transpose(runs)
    assert np.count_nonzero(wins) <= 3
    assert np.median(errors) < 3 / 750  # least squares would give about 1 / 750


def first_alarm(parts, errors, sd):
    """The round of the alarm and the start that it gives, or None."""
    changes = ChangePoints()
    for t, error in enumerate(errors):
        if (start := parts.watch_changes(changes, error, sd, t)) >= 0:
            return t, start
    return None


@quick
@given(randoms, st.integers(20, 500), st.sampled_from([-1e6, -10, 10, 1e6]))
def test_a_jump_is_traced_to_its_start(parts, random, start, size):
    errors = random.normal(size=start + 50)
    errors[start - 3 : start] = 0  # or chance could start the sum a round early
    errors[start:] += size
    alarm, found = first_alarm(parts, 0.01 * errors, 0.01)
    assert found == start
    assert start < alarm < start + TUNED["change_evidence"]


@quick
@given(randoms, st.integers(8, 200), st.sampled_from([-1e9, -8, 8, 1e9]))
def test_isolated_spikes_are_no_jump(parts, random, spacing, size):
    errors = random.normal(size=1000)
    errors[spacing::spacing] += size
    assert first_alarm(parts, errors, 1) is None


def test_each_creeping_rise_must_be_twice_the_last(parts):
    changes = ChangePoints()
    assert not parts.has_crept_up(changes, 0, True, 0.01)
    levels = np.arange(0, 20, 1 / 64)
    alarms = [level for level in levels if parts.has_crept_up(changes, level, False, 0.01)]
    assert len(alarms) > 2
    assert_allclose(np.diff(np.log2(alarms)), 1, atol=0.05)
    assert not parts.has_crept_up(changes, -1e3, False, 0.01)


def store_of(parts, losses):
    store = Observations(1, 1, len(losses))
    for loss in losses:
        parts.append(store, np.zeros(1), np.zeros(1), loss)
    return store


@quick
@given(randoms, st.integers(20, 60))
def test_the_end_of_a_wild_spell_is_found(parts, random, end):
    losses = 5 + 1e-3 * random.normal(size=end + 100)
    losses[:end] += random.choice([-1, 1], end) * random.uniform(50, 150, end)
    losses[[end + 5, -3]] = np.nan, np.inf
    store = store_of(parts, losses)
    assert parts.calm_since(store, 0, 100) == end
    assert parts.calm_since(store, end, 100) == -1
    assert parts.calm_since(store, 0, 1e-3) == -1


def test_scattered_outliers_are_seldom_a_wild_spell(parts):
    random = np.random.default_rng(0)
    runs = 1e-3 * random.normal(size=(100, 200)) + 300 * (random.random((100, 200)) < 0.1)
    assert sum(parts.calm_since(store_of(parts, losses), 0, 100) >= 0 for losses in runs) <= 3


# Noise.


def new_noise(parts, sd, squared_rises, **state):
    noise = Noise(len(squared_rises))
    parts.reset_noise(noise, sd)
    parts.noise_state(noise, **state)
    parts.weigh(noise, squared_rises)
    return noise


def variances_of(sd, misfit, squared_rises):
    return 1 + (misfit / sd) ** 2 * squared_rises


def restricted_terms(residuals, variances, drift):
    """The log-determinant and the quadratic form, for the successive differences."""
    bands = [np.append(0, -variances[1:-1]), variances[1:] + variances[:-1] + drift]
    root, steps = linalg.cholesky_banded(bands), np.diff(residuals)
    return 2 * np.log(root[1]).sum(), steps @ linalg.cho_solve_banded((root, False), steps)


def wandering(random, variances, drift):
    noise, steps = random.normal(size=(2, len(variances)))
    return 9 + np.sqrt(variances) * noise + np.sqrt(drift) * np.cumsum(steps)


@pytest.mark.parametrize("drift", [0, 0.01])
@pytest.mark.parametrize(("sd", "ratio", "guess"), [(1e-3, 0.7, 3), (1, 1.4, 0.01), (50, 1, 1)])
def test_scoring_steps_reach_the_maximum_likelihood(parts, sd, ratio, guess, drift):
    random, n, misfit = np.random.default_rng(0), 4000, ratio * TUNED["misfit"]
    squared_rises = (sd / misfit * np.exp(random.uniform(-3, 3, n))) ** 2
    residuals = sd * wandering(random, variances_of(sd, misfit, squared_rises), drift)
    noise = new_noise(parts, guess * sd, squared_rises, level_drift=drift)
    for _ in range(30):
        parts.weigh(noise, squared_rises)
        parts.fit_variance(noise, residuals, np.zeros(n), 0)

    def deviance(logs):
        variances = variances_of(*np.exp(logs), squared_rises)
        determinant, form = restricted_terms(residuals / np.exp(logs[0]), variances, drift)
        return determinant + form + 2 * (n - 1) * logs[0]

    best = optimize.minimize(deviance, np.log([sd, misfit]), method="Nelder-Mead")
    state = parts.noise_state(noise)
    assert_allclose([state["sd"], state["misfit"]], np.exp(best.x), rtol=0.02)
    assert_allclose([state["sd"], state["misfit"]], [sd, misfit], rtol=0.1)


def test_the_noise_allows_for_leverage_and_forgets(parts):
    random, zeros = np.random.default_rng(0), np.zeros(600)

    def fitted(residuals, leverages, forgetting):
        noise = new_noise(parts, 1, zeros)
        for _ in range(10):
            parts.fit_variance(noise, residuals, leverages, forgetting)
        return parts.noise_state(noise)["sd"]

    basis, y = np.linalg.qr(random.normal(size=(600, 300)))[0], random.normal(size=600)
    residuals = y - basis @ (basis.T @ y)
    unbiased = np.sqrt(residuals @ residuals / 300)
    assert fitted(residuals, (basis**2).sum(axis=1), 0) == pytest.approx(unbiased, rel=0.02)
    y[300:] *= 5
    recent = np.sqrt(np.average(y**2, weights=1.02 ** np.arange(600)))
    assert fitted(y, zeros, 0.02) == pytest.approx(recent, rel=0.03)


@given(randoms, st.sampled_from([3, 32, 33, 34, 35, 200, 1000]), drifts)
def test_the_level_drift_has_the_highest_likelihood(parts, random, n, drift):
    squared_rises = random.exponential(size=n) / TUNED["misfit"] ** 2
    variances = variances_of(2, TUNED["misfit"], squared_rises)
    residuals, noise = wandering(random, variances, drift), new_noise(parts, 2, squared_rises)
    parts.choose_level_drift(noise, residuals)

    def deviance(drift):
        determinant, form = restricted_terms(residuals, variances, drift)
        return determinant + (n - 1) * np.log(form) + 2 * TUNED["level_evidence"] * (drift > 0)

    best = min([0, *1e-4 * 7.0 ** np.arange(7)], key=deviance)
    assert parts.noise_state(noise)["level_drift"] == pytest.approx(best)


@quick
@given(randoms, st.integers(0, 6))
def test_clipping_splits_off_the_excess(parts, random, count):
    n, sd, squared_rises = 300, 0.5, random.exponential(size=300) / TUNED["misfit"] ** 2
    variances = variances_of(sd, TUNED["misfit"], squared_rises)
    z = np.clip(random.normal(size=n), -2, 2)
    outliers = random.choice(n, count, replace=False)
    z[outliers] = random.choice([-1, 1], count) * random.uniform(20, 1000, count)
    noise, sds = new_noise(parts, sd, squared_rises), sd * np.sqrt(variances)
    excesses = 3 + sds * z
    summary, state = parts.clip(noise, excesses, 3, 0, 0), parts.noise_state(noise)
    # Outliers, however large, do little to the bulk's variance.
    assert state["bulk_share"] == pytest.approx(np.mean(z[abs(z) <= 2] ** 2), rel=0.25)
    limit = TUNED["clip"] * np.sqrt(state["bulk_share"])
    close(excesses, sds * (z - np.clip(z, -limit, limit)))
    second = np.sort(abs(excesses))[-2]
    sizes = np.minimum(abs(excesses), second)
    assert (summary["count"], state["largest_excess"]) == (count, second)
    close([summary["size"], summary["variance"]], [sizes.mean(), np.mean(sizes**2 / variances)])


def test_clipping_follows_a_wandering_level(parts):
    random, spikes = np.random.default_rng(0), [50, 200, 201, 380]
    walk = np.cumsum(random.normal(size=400) + 0.2)
    excesses = walk + random.normal(size=400)
    excesses[spikes] += 1000
    parts.clip(new_noise(parts, 1, np.zeros(400), level_drift=1), excesses, walk[-1], 0, 0)
    assert_allclose(excesses, 1000 * np.isin(np.arange(400), spikes), atol=5 * TUNED["clip"])
    assert np.count_nonzero(excesses) < 20


def test_fresh_rows_are_clipped_by_the_error_of_predictions(parts):
    residuals = np.resize([1.0, -1.0], 200)
    residuals[[0, -1]] = 2 * TUNED["clip"]
    parts.clip(new_noise(parts, 1, np.zeros(200), inflation=9), residuals, 0, 0, 1)
    assert_array_equal(np.flatnonzero(residuals), [0])


def lagged(offsets, share):
    return (1 - share) * offsets + share * np.roll(offsets, 1, axis=0)


@pytest.mark.parametrize("share", [0, 0.15, 0.35, 0.7])
def test_the_carry_over_is_recovered(parts, share):
    random, n = np.random.default_rng(0), 4000
    offsets, noise = random.normal(size=(n, 3)), new_noise(parts, 0.3, np.zeros(n))
    losses = lagged(offsets, share) @ [1, -2, 0.5] + 0.3 * random.normal(size=n)
    for _ in range(20):
        design = lagged(offsets, parts.noise_state(noise)["carry_over"])
        predictions = design @ np.linalg.lstsq(design, losses)[0]
        parts.fit_carry_over(noise, losses - predictions, predictions)
    assert parts.noise_state(noise)["carry_over"] == pytest.approx(share, abs=0.05 * (share > 0))


@quick
@given(randoms, st.integers(1, 10), st.booleans())
def test_a_whole_round_of_lag_is_seen_without_a_fit(parts, random, dim, lags):
    offsets, noise = random.normal(size=(400, dim)), new_noise(parts, 1, np.zeros(400))
    residuals = wandering(random, np.ones(400), 0.01) + lags * lagged(offsets, 1).sum(axis=1)
    parts.seek_carry_over(noise, residuals, offsets)
    assert (parts.noise_state(noise)["carry_over"] > 0) == lags


@given(randoms, st.integers(24, 200), st.integers(0, 3), st.sampled_from([-1, 1]))
def test_a_few_wild_losses_are_capped(parts, random, n, count, sign):
    losses = random.permutation(np.linspace(4, 5, n))
    tame = losses[count:].copy()
    losses[:count] = sign * 10 ** random.uniform(2, 100, count)
    order = random.permutation(n)
    losses = losses[order]
    caps = parts.cap_wildest(losses)
    losses = losses[np.argsort(order)]
    cap, other = (caps["high"], caps["low"])[::sign]
    assert_array_equal(losses, [*[cap] * count, *tame])
    assert np.isnan(other)
    assert np.isnan(cap) == (count == 0)
    if count:
        close(sign * cap, max(sign * tame) + caps["gap"])
        assert 0 < caps["gap"] < 5 * np.ptp(tame)


@pytest.mark.parametrize(
    "losses", [[], [1], [0, 1e9], [2, 2, 2, 2], [0, 0, 0, 1], [*range(30), *[1e9] * 4]], ids=len
)
def test_losses_that_show_no_outlier_are_not_capped(parts, losses):
    capped = np.array(losses, float)
    caps = parts.cap_wildest(capped)
    assert_array_equal(capped, losses)
    assert_array_equal([caps["low"], caps["high"], caps["gap"]], [np.nan, np.nan, 0])


@given(st.lists(st.tuples(st.integers(-4, 4), st.integers(0, 2)), max_size=12))
def test_the_measuring_step(parts, rows):
    losses, keys = 0.25 * np.reshape(rows, (-1, 2)).T.copy()
    steps = abs(np.diff(losses))
    is_rounded = steps.any() and np.diff(keys)[steps == 0].any()
    assert parts.measuring_step(losses, keys) == (steps[steps > 0].min() if is_rounded else 0)


# Curvature.


@given(randoms, st.integers(1, 14), st.sampled_from(["mild", "stiff", "indefinite", "repeated"]))
def test_the_decomposition_is_eighs(parts, random, dim, kind):
    curvature = Curvature(dim, True)
    state = parts.kept(curvature)
    for _ in range(3):  # each starts from the axes of the one before
        spectrum = {
            "mild": random.uniform(1, 10, dim),
            "stiff": 10 ** random.uniform(-2, 2, dim),
            "indefinite": random.choice([-1, 1], dim) * random.uniform(1, 10, dim),
            "repeated": random.choice([1.0, 5.0], dim),
        }[kind]
        basis = orthogonal(random, dim)
        matrix = basis * spectrum @ basis.T
        parts.decompose(curvature, matrix)
        axes, values = state["axes"].reshape(dim, dim), state["values"]
        close(axes @ axes.T, np.eye(dim))
        scaled = axes @ matrix @ axes.T / np.sqrt(abs(np.outer(values, values)))
        assert_allclose(scaled, np.diag(np.sign(values)), atol=0.02)
        assert_allclose(np.sort(values), np.linalg.eigvalsh(matrix), rtol=0.05)


@given(randoms, st.sampled_from(SIZES), st.booleans(), st.sampled_from([0, 0.5]))
def test_curvature_products_and_solutions(parts, random, dim, is_dense, damping):
    curvature, values = Curvature(dim, is_dense), 10 ** random.uniform(-2, 2, dim)
    state = parts.kept(curvature)
    state["values"][:] = values
    if is_dense:
        axes = orthogonal(random, dim)
        state["axes"][:], matrix = axes.ravel(), axes.T * values @ axes
    else:
        stiff = 3 * random.normal(size=dim)
        state["stiff"][:], matrix = stiff, np.diag(values) + np.outer(stiff, stiff)
    x, out = random.normal(size=dim), np.full(dim, np.nan)
    parts.apply_curvature(curvature, out, x)
    close(out, matrix @ x)
    parts.solve_curvature(curvature, out, x, damping)
    close(out, np.linalg.solve(matrix + damping * np.eye(dim), x))
    close([parts.diagonal(curvature, i) for i in range(dim)], np.diag(matrix))


# Failures.


def watch_failures(parts, points, has_failed, loss):
    """Refits after each failure. Returns the model, and its count of borders after each refit."""
    dim = points.shape[1]
    store, counts = Observations(dim, dim, 1024), []
    failures = Failures(store, dim)
    for point, failed in zip(points, has_failed, strict=True):
        parts.append(store, point, point, loss if failed else 0)
        parts.note(failures, failed)
        if failed:
            parts.refit_failures(failures, point, np.linspace(1, 2, dim), 0.7)
            counts.append(parts.kept(failures)["count"][0])
    return failures, np.array(counts)


def chances_of(parts, failures, points):
    return special.expit([parts.log_odds(failures, point) for point in points])


@pytest.mark.parametrize("dim", [1, 3, 6, 7])
def test_a_border_is_a_logistic_regression(parts, dim):
    random = np.random.default_rng(dim)
    offsets = random.normal(size=(500, dim))
    design = np.column_stack([offsets, np.ones(500)])
    planted = np.append(4 * orthogonal(random, dim)[0], -5)
    has_failed = random.random(500) < special.expit(design @ planted)
    last = np.flatnonzero(has_failed)[-1] + 1
    offsets, design, has_failed = offsets[:last], design[:last], has_failed[:last]
    failures, counts = watch_failures(parts, 10 + offsets, has_failed, np.nan)
    # Each failure discounts the rounds before it.
    weights = 0.98 ** (has_failed.sum() - np.cumsum(has_failed))

    def cost(border):
        return -weights @ special.log_expit(np.where(has_failed, 1, -1) * (design @ border))

    expected = special.expit(design @ optimize.minimize(cost, planted).x)
    assert counts[-1] >= 1
    assert np.mean(abs(chances_of(parts, failures, 10 + offsets) - expected)) < 0.02


@pytest.mark.parametrize("dim", [1, 3, 6, 7])
def test_refusals_show_a_sharp_border(parts, dim):
    random = np.random.default_rng(dim)
    (points, unseen), normal = random.normal(size=(2, 500, dim)), orthogonal(random, dim)[0]
    failures, _ = watch_failures(parts, points, points @ normal > 1, np.inf)
    assert np.mean((chances_of(parts, failures, unseen) > 0.5) == (unseen @ normal > 1)) > 0.95


def test_two_borders_are_told_apart(parts):
    random = np.random.default_rng(0)
    points, unseen = random.uniform(-1, 1, (2, 500, 2))
    failures, counts = watch_failures(parts, points, points.max(axis=1) > 0.75, np.inf)
    assert counts[-1] >= 2
    is_right = (chances_of(parts, failures, unseen) > 0.5) == (unseen.max(axis=1) > 0.75)
    assert is_right.mean() > 0.95


@pytest.mark.parametrize("dim", [2, 5])
@pytest.mark.parametrize("rate", [0.05, 0.3])
def test_random_failures_seldom_make_a_border(parts, dim, rate):
    random, shares = np.random.default_rng(dim), []
    for _ in range(8):
        points, has_failed = random.normal(size=(300, dim)), random.random(300) < rate
        shares.append(np.mean(watch_failures(parts, points, has_failed, np.nan)[1] > 0))
    assert np.mean(shares) < 0.2


def test_a_border_lapses_when_nothing_has_failed_for_long(parts):
    store = Observations(1, 1, 1024)
    failures, counts = Failures(store, 1), []
    for points in np.linspace(-1, 0.6, 50), np.zeros(1000):
        for x in points:
            parts.append(store, np.array([x]), np.array([x]), np.inf if x > 0.5 else 0)
            parts.note(failures, x > 0.5)
        parts.refit_failures(failures, np.zeros(1), np.ones(1), 1)
        counts.append(parts.kept(failures)["count"][0])
    assert counts == [1, 0]


# Observations.


@given(randoms, st.integers(2, 9), st.integers(1, 40))
def test_a_full_store_drops_its_older_half(parts, random, capacity, n):
    actions, points, losses = random.random((n, 3)), random.random((n, 2)), random.random(n)
    store, held = Observations(2, 3, capacity), []
    for t in range(n):
        parts.append(store, actions[t], points[t], losses[t])
        held = [*(held[capacity // 2 :] if len(held) == capacity else held), t]
    state = parts.snapshot(store)
    assert state["dropped"] == held[0]
    assert_array_equal(state["actions"], actions[held])
    assert_array_equal(state["losses"], losses[held])
    assert_array_equal(parts.points(store), points[held])
    rounds = range(n + 2)
    assert_array_equal([parts.row_of(store, t) for t in rounds], np.searchsorted(held, rounds))


def test_a_smaller_store_restores_the_latest_rows(parts):
    losses, smaller = [0, 1, 2, np.nan, np.inf, 5], Observations(1, 1, 4)
    parts.restore(smaller, parts.snapshot(store_of(parts, losses)))
    state = parts.snapshot(smaller)
    assert state["dropped"] == 2
    assert_array_equal(state["losses"], losses[2:])
