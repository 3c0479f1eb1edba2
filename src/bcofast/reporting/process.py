"""Gaussian process regression whose variances are learnt, and which discounts outliers.

The covariance of the data is a weighted sum of kernels, of explicit features and of noises. Each
weight is the mode of its posterior on a log scale, found by MacKay's fixed-point iteration.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bcofast.core.checks import Floats

ITERATIONS = 14
#: A weight's prior density is its power of SHAPE, on a log scale, so that none collapses to zero.
SHAPE = 0.1
#: A doubtful term grows only if it explains this many times what chance would.
DOUBT = 2.0
#: The prior falls off beyond this multiple of the variance of the data.
CEILING = 8.0
#: A residual beyond this many deviations widens its own noise, until it is only that many.
OUTLIER = 2.7
#: The degrees of freedom of the Student prior on a feature's coefficient.
SPARSITY = 1.0
#: The least noise variance, as a share of a row's prior variance. It keeps the matrix definite.
JITTER = 1e-11


class Design(NamedTuple):
    """The data, and the terms of their covariance. The variance of `targets` should be about 1.

    `kernels` has a matrix for each term, `features` a matrix of columns for each group, and
    `noises` a row of variances for each kind of noise, besides one that grows with the mean.
    The columns of `levels` have flat priors.
    `doubtful` lists the kernels that need evidence.
    A target that `is_trusted` marks is never taken for an outlier.
    """

    targets: Floats
    kernels: Floats
    features: Sequence[Floats]
    noises: Floats
    levels: Floats
    is_trusted: NDArray[np.bool_]
    doubtful: list[int]


class Process:
    """A fit to a design. It may take its weights from an `earlier` fit, to a part of the rows."""

    weights: Floats
    relevance: Floats

    def __init__(self, design: Design, earlier: Process | None = None) -> None:
        self._design, self._columns = design, np.hstack(design.features)
        counts = [group.shape[1] for group in design.features]
        self._groups = np.repeat(np.arange(len(counts)), counts)
        self._ends = np.cumsum([len(design.kernels), len(counts)])
        self._noises = np.vstack([design.noises, _excess(design.targets)])
        self._sizes = np.r_[
            np.einsum("kii->k", design.kernels),
            self._by_group((self._columns**2).sum(axis=0)),
            self._noises.sum(axis=1),
        ] / len(design.targets)
        self._inflation = np.ones(len(design.targets))
        if earlier:
            self.weights, self.relevance = earlier.weights, earlier.relevance
        else:
            self.weights = 1 / np.where(
                self._sizes > 1e-100, self._sizes * len(self._sizes), np.inf
            )
            self.relevance = np.ones(len(self._groups))
        self._solve()
        for iteration in range(1 if earlier else ITERATIONS):
            if earlier or iteration >= 2:
                self._find_outliers()
            if not earlier:
                self._reweigh()
            self._noises[-1] = _excess(design.targets - self._noise * self.dual)
            self._solve()

    @property
    def feature_variances(self) -> Floats:
        return np.asarray(self.weights[self._ends[0] + self._groups] * self.relevance)

    @property
    def freedom(self) -> float:
        """Those left for the noise, or of a Student law with the residuals' kurtosis if fewer."""
        squares = (self._noise * self.dual) ** 2 / self._usual
        excess = np.mean((squares / (squares.mean() or 1)) ** 2) - 3
        left = max(1.0, float(self._noise @ self.precision.diagonal()))
        return float(min(left, 4 + 6 / excess) if excess > 0 else left)

    def _by_group(self, values: Floats) -> Floats:
        return np.bincount(self._groups, values, len(self._design.features)).astype(float)

    def _solve(self) -> None:
        design = self._design
        covariance = np.tensordot(self.weights[: self._ends[0]], design.kernels, 1)
        covariance += (self._columns * self.feature_variances) @ self._columns.T
        self._usual = self.weights[self._ends[1] :] @ self._noises
        self._usual += JITTER * covariance.diagonal() + JITTER**3
        self._noise = self._usual * self._inflation
        covariance.flat[:: len(covariance) + 1] += self._noise
        self.precision, to_levels = _restricted_inverse(covariance, design.levels)
        self.dual, self.levels = self.precision @ design.targets, to_levels @ design.targets

    def _find_outliers(self) -> None:
        noise = self._noise
        squares = (noise * self.dual) ** 2 + noise * (1 - noise * self.precision.diagonal())
        inflation = np.maximum(1, squares / self._usual / OUTLIER**2)
        self._inflation = np.where(self._design.is_trusted, 1, inflation)

    def _reweigh(self) -> None:
        """Each weight grows if its term explains more than it would be expected to by chance."""
        kernels, dual, precision = self._design.kernels, self.dual, self.precision
        noises = self._noises * self._noise / self._usual
        explained = self.relevance * (dual @ self._columns) ** 2
        expected = self.relevance * np.einsum("ij,ij->j", self._columns, precision @ self._columns)
        fits = np.r_[kernels @ dual @ dual, self._by_group(explained), noises @ dual**2]
        traces = np.r_[
            np.tensordot(kernels, precision),
            self._by_group(expected),
            noises @ precision.diagonal(),
        ]
        shared = self.weights[self._ends[0] + self._groups]
        self.relevance = (SPARSITY + self.relevance * shared * explained) / (
            SPARSITY + (shared * expected).clip(0, 1)
        )
        traces[[*self._design.doubtful, -1]] *= DOUBT
        ratios = (self.weights * fits.clip(0) + 2 * SHAPE) / (
            self.weights * (traces.clip(0) + self._sizes / CEILING) + 1e-12
        )
        self.weights = self.weights * ratios.clip(1e-3, 10) ** 0.9


def _excess(means: Floats) -> Floats:
    """The shape of a noise that grows in proportion to the mean."""
    return np.asarray((means - np.quantile(means, 0.25)).clip(0) ** 2)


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
