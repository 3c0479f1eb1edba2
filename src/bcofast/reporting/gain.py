"""The gain over the start, with its 95% interval: from randomised pairs, or from the model."""

from typing import NamedTuple

import numpy as np

from bcofast.reporting.evidence import Evidence, Table
from bcofast.reporting.surface import Surface

#: A comparison that is still under way counts once it has this many pairs.
ENOUGH_PAIRS = 5
#: Pairs for each feature of the context, before their differences are adjusted for it.
PAIRS_PER_FEATURE = 8
#: The model's variances are estimates too, so its interval has at most these degrees of freedom.
MOST_FREEDOM = 30.0
#: The learner stays wherever the level happened to fall, so the fit takes some of that for a gain.
#: The error that the level brings is counted again, times this.
SELECTION = 3.0


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


def student(mean: float, error: float, freedom: float) -> Estimate:
    from scipy.special import stdtrit

    margin = float(stdtrit(freedom, 0.975) * error)
    return Estimate(float(mean), float(mean - margin), float(mean + margin))


def complete_pairs(evidence: Evidence) -> Table:
    """The pairs with two finite losses, or none if they cannot settle the gain."""
    pairs = evidence.pairs
    is_whole = np.isfinite(pairs.losses).reshape(-1, 2).all(axis=1)
    least = ENOUGH_PAIRS if np.isnan(pairs.times).any() else 2
    return pairs[np.repeat(is_whole & evidence.is_confirmed & (is_whole.sum() >= least), 2)]


def paired_gain(pairs: Table) -> Estimate:
    """Student's interval for the mean difference within a pair.

    The order in a pair is random, so the difference between its contexts has a mean of zero.
    Regressing on that difference removes noise, and the intercept is still the gain.
    """
    differences = pairs.losses[::2] - pairs.losses[1::2]
    unit = abs(differences).max() or 1.0
    gaps = np.nan_to_num(pairs.contexts[::2] - pairs.contexts[1::2], posinf=0, neginf=0)
    gaps = gaps[:, gaps.any(axis=0)]
    design = np.ones((len(differences), 1))
    if gaps.shape[1] * PAIRS_PER_FEATURE <= len(differences):
        design = np.hstack([design, gaps / abs(gaps).max(axis=0)])
    solver = np.linalg.pinv(design)
    coefficients = solver @ (differences / unit)
    freedom = len(design) - design.shape[1]
    deviation = np.linalg.norm(differences / unit - design @ coefficients) / np.sqrt(freedom)
    return student(unit * coefficients[0], unit * deviation * np.linalg.norm(solver[0]), freedom)


def modelled_gain(evidence: Evidence, surface: Surface) -> Estimate:
    """With contexts, the interval allows for the recent ones being only a sample."""
    count = len(evidence.policy)
    actions = np.vstack([np.tile(evidence.start, (count, 1)), evidence.policy])
    contexts = np.vstack([evidence.contexts] * 2)
    weights = np.hstack([np.eye(count), -np.eye(count)])
    (gains,), (factor,) = surface.contrasts(actions[None], contexts, weights)
    level = SELECTION * surface.level_error(actions, contexts, weights.mean(axis=0))
    errors = np.r_[factor.mean(axis=0), (gains - gains.mean()) / count, level]
    return student(gains.mean(), np.hypot.reduce(errors), min(surface.freedom, MOST_FREEDOM))
