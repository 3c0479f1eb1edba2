"""Gaussian process regression whose variances are learnt, and which discounts outliers.

The covariance of the data is a weighted sum of kernels, of explicit features and of noises. Each
weight is the mode of its posterior on a log scale, found by MacKay's fixed-point iteration.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bcofast.core.checks import Floats

ITERATIONS = 16
#: A weight's prior density is its power of SHAPE, on a log scale, so that none collapses to zero.
SHAPE = 0.25
#: The prior falls off beyond this multiple of the variance of the data.
CEILING = 8.0
#: A residual beyond this many deviations widens its own noise, until it is only that many.
OUTLIER = 2.7
#: The degrees of freedom of the Student prior on a feature's coefficient.
SPARSITY = 2.0
#: With more features than this in a group, they all keep one variance.
MOST_RANKED = 128
#: The least noise variance, as a share of a row's prior variance. It keeps the matrix definite.
JITTER = 1e-11


class Process:
    """A fit to `targets`, whose variance should be about 1.

    `kernels` has a matrix for each term, `features` a matrix of columns for each group, and
    `noises` a row of variances for each kind of noise. The columns of `levels` have flat priors.
    """

    def __init__(
        self,
        targets: Floats,
        kernels: Sequence[Floats],
        features: Sequence[Floats],
        noises: Floats,
        levels: Floats,
    ) -> None:
        n, first, last = len(targets), len(kernels), len(kernels) + len(features)
        ranked = [k for k, group in enumerate(features) if 1 < group.shape[1] <= MOST_RANKED]
        stack = np.array([*kernels, *(group @ group.T for group in features)]).reshape(last, -1)
        sizes = np.r_[stack[:, :: n + 1].mean(axis=1), noises.mean(axis=1)]
        is_used = sizes > 1e-100
        weights = is_used / np.maximum(sizes, 1e-100) / len(sizes)
        relevance, inflation = [np.ones(group.shape[1]) for group in features], np.ones(n)
        for iteration in range(ITERATIONS + 1):
            covariance = (weights[:last] @ stack).reshape(n, n)
            usual = weights[last:] @ noises + JITTER * (covariance.diagonal() + JITTER)
            noise = usual * inflation
            covariance.flat[:: n + 1] += noise
            precision, self.to_levels = _restricted_inverse(covariance, levels)
            dual = precision @ targets
            if iteration == ITERATIONS:
                break
            inflated = noises * inflation
            fits = np.r_[(stack.reshape(-1, n) @ dual).reshape(last, n) @ dual, inflated @ dual**2]
            traces = np.r_[stack @ precision.ravel(), inflated @ precision.diagonal()]
            for k in ranked:
                group, prior = features[k], weights[first + k] * relevance[k]
                known = prior * np.einsum("ij,ij->j", group, precision @ group)
                signal = relevance[k] * prior * (dual @ group) ** 2
                relevance[k] = (SPARSITY + signal) / (SPARSITY + known.clip(0, 1))
                stack[first + k] = ((group * relevance[k]) @ group.T).ravel()
            ratios = (weights * fits.clip(0) + 2 * SHAPE) / (
                weights * (traces.clip(0) + sizes / CEILING) + 1e-12
            )
            weights = weights * ratios.clip(1e-3, 10) ** 0.85
            if iteration >= 2:
                squares = (noise * dual) ** 2 + noise * (1 - noise * precision.diagonal())
                inflation = np.maximum(1, squares / usual / OUTLIER**2)
        self.kernel_weights = weights[:first]
        self.feature_weights = [w * r for w, r in zip(weights[first:last], relevance, strict=True)]
        self.precision, self.dual, self.noise = precision, dual, noise
        #: The degrees of freedom that are left for the noise.
        self.freedom = max(1.0, float(noise @ precision.diagonal()))


def _restricted_inverse(covariance: Floats, levels: Floats) -> tuple[Floats, Floats]:
    """The precision once the levels are integrated out, and the map from targets to levels."""
    from scipy.linalg import lapack

    scales = covariance.diagonal() ** -0.5
    outer = np.outer(scales, scales)
    matrix, jitter = covariance * outer, JITTER
    while (found := lapack.dpotrf(matrix.T, lower=1))[1] and jitter < 1:
        jitter *= 100
        matrix.flat[:: len(matrix) + 1] += jitter
    lower = lapack.dpotri(found[0], lower=1, overwrite_c=1)[0]
    inverse = lower + lower.T
    inverse.flat[:: len(matrix) + 1] /= 2
    inverse *= outer
    weighted = inverse @ levels
    to_levels = np.linalg.solve(levels.T @ weighted, weighted.T)
    inverse -= weighted @ to_levels
    return inverse, to_levels
