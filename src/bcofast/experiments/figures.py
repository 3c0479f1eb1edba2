"""The sources' claims, each as an experiment and a figure."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bcofast.core.checks import optional
from bcofast.experiments.context_problems import LowerBound, Regression
from bcofast.experiments.plots import plot_scaling
from bcofast.experiments.point_problems import (
    Absolute,
    Linear,
    NonLipschitz,
    Quadratic,
    unit_vectors,
)
from bcofast.experiments.results import Size, Sweep
from bcofast.experiments.sweeping import sweep
from bcofast.experiments.table import Table
from bcofast.learners import BGD, OGD, BarrierBGD, Optimizer, TwoPointBGD
from bcofast.pseudo1d import KernelizedEXP3, OptPBCO, Pseudo1dOGD
from bcofast.sets import Ball, Box
from bcofast.theory import pseudo1d_lower_rate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass
class Lab:
    """Runs one figure's sweeps, and collects their numbers."""

    figure: Figure
    quick: bool
    numbers: Table = field(default_factory=Table)
    slopes: Table = field(default_factory=Table)

    def horizons(self, longest: float, quick_longest: float, decades: int = 2) -> list[int]:
        """Two horizons to a decade."""
        last = quick_longest if self.quick else longest
        return [round(last / 10 ** (k / 2)) for k in range(2 * decades, -1, -1)]

    def sweep(self, learners: Any, problems: Any, rounds: Any) -> Sweep:
        result = sweep(learners, problems, rounds, 3 if self.quick else 6)
        if result.failures:
            raise RuntimeError(f"a run failed: {result.failures[0]}")
        self.numbers += result.summary()
        return result

    def fit(self, result: Sweep, by: Size, predicted: Mapping[str, float | None]) -> None:
        for row in result.slopes(by):
            fixed = f"d = {row['dim']}" if by == "rounds" else f"T = {row['rounds']}"
            names = {"learner": row["learner"], "problem": row["problem"], "at": fixed}
            figures = {name: row[name] for name in ("by", "slope", "low", "high")}
            self.slopes.append(names | figures | {"predicted": predicted[row["learner"]]})

    def panels(self, *titles: str) -> list[Axes]:
        self.figure.set_size_inches(4.4 * len(titles) + 2, 4.4)
        axes = list(self.figure.subplots(1, len(titles), squeeze=False)[0])
        for ax, title in zip(axes, titles, strict=True):
            ax.set_title(title, fontsize="medium")
        return axes


def ball(dim: int) -> Ball:
    return Ball(np.zeros(dim), 1)


def scores(dim: int, rank: int | None = None) -> Regression:
    """The absolute loss, on unit contexts that span `rank` axes. The best weights are 0.6 long."""
    rank, random = rank or dim, np.random.default_rng(0)
    rows = np.pad(unit_vectors(random, 1025, rank), ((0, 0), (0, dim - rank)))
    return Regression(ball(dim), "absolute", contexts=rows[1:], weights=0.6 * rows[0])


def bgd_bounds(lab: Lab) -> None:
    left, right = lab.panels("BGD for bounded losses: T^(5/6)", "BGD for Lipschitz losses: T^(3/4)")
    disc, horizons = ball(2), lab.horizons(3e7, 3e6)
    for ax, name, kind, other, slope in [
        (
            left,
            "BGD, bounded",
            partial(BGD, lipschitz=None),
            NonLipschitz(disc, noise=0.1),
            5 / 6,
        ),
        (right, "BGD, Lipschitz", BGD, Absolute(disc, [0.3, 0.4], noise=0.1), 3 / 4),
    ]:
        result = lab.sweep({name: kind}, [Linear(disc, noise=0.1), other], horizons)
        lab.fit(result, "rounds", {name: slope})
        plot_scaling(result, ax=ax)


def reshaping(lab: Lab) -> None:
    (ax,) = lab.panels("BGD on ever thinner boxes, with the loss along their length")
    boxes = [Box([-1, -1 / ratio], [1, 1 / ratio]) for ratio in 3.0 ** np.arange(7)]
    learners = {"as given": partial(BGD, reshape=False), "reshaped": BGD}
    problems = [Linear(box, [1, 0], noise=0.1) for box in boxes]
    result = lab.sweep(learners, problems, 1e7 if lab.quick else 3e7)
    lab.fit(result, "aspect", {"as given": 1 / 2, "reshaped": 0})
    plot_scaling(result, "aspect", ax=ax)


def careful_descent(lab: Lab) -> None:
    (ax,) = lab.panels("Careful descent, and BGD on the weights; contexts of rank 2")
    problems = {"absolute": [scores(2**k, 2) for k in range(1, 8)]}
    result = lab.sweep([BGD, Pseudo1dOGD], problems, 1e6 if lab.quick else 5e6)
    lab.fit(result, "dim", {"BGD": 1 / 2, "Pseudo1dOGD": 0})
    plot_scaling(result, "dim", ax=ax)


def kernelized(lab: Lab) -> None:
    (ax,) = lab.panels("Kernelized weights: flat lines would be √(dT) exactly")
    problems = {"absolute": [scores(dim) for dim in (2, 4, 8, 16)]}
    result = lab.sweep(KernelizedEXP3, problems, lab.horizons(1e6, 1e5))
    for by in ("rounds", "dim"):
        lab.fit(result, by, {"KernelizedEXP3": 1 / 2})
    for (dim,), rows in result.summary().groups("dim").items():
        horizons = np.array(rows.column("rounds"))
        mean, low, high = (
            rows.column(k) / np.sqrt(dim * horizons) for k in ("mean", "low", "high")
        )
        ax.plot(horizons, mean, "o-", markersize=4, label=f"d = {dim}")
        ax.fill_between(horizons, low, high, alpha=0.2, linewidth=0)
    ax.set(xscale="log", xlabel="horizon T", ylabel="regret / √(dT)", ylim=(0, None))
    ax.legend()


def crossing(lab: Lab) -> None:
    learners, horizon = [Pseudo1dOGD, KernelizedEXP3], 300_000 if lab.quick else 1_000_000
    axes = lab.panels(
        "Along T, at d = 1", f"Along d, at T = {horizon:,}", "The lower bound's problem"
    )
    hardest = [LowerBound(dim, 10_000) for dim in (4, 8, 16, 32, 64)]
    cases: list[tuple[str, Any, Any, Size, float]] = [
        ("absolute", [scores(1)], lab.horizons(3e6, 1e6, decades=3), "rounds", 3 / 4),
        ("absolute", [scores(dim) for dim in (1, 2, 4, 8, 16)], horizon, "dim", 0),
        ("lower bound", hardest, 10_000, "dim", 1 / 2),
    ]
    for ax, (name, problems, rounds, by, descent_slope) in zip(axes, cases, strict=True):
        result = lab.sweep(learners, {name: problems}, rounds)
        lab.fit(result, by, {"Pseudo1dOGD": descent_slope, "KernelizedEXP3": 1 / 2})
        plot_scaling(result, by, ax=ax)
        by_dim, picks = {problem.domain.dim: problem for problem in problems}, Table()
        for row in result.summary():
            chooser = by_dim[row["dim"]].learner(OptPBCO, row["rounds"])
            if getattr(chooser, "choice", None) == row["learner"]:
                rate = pseudo1d_lower_rate(dim=row["dim"], horizon=row["rounds"])
                picks.append(row | {"rate": rate})
        picks.sort(key=itemgetter(by))
        sizes, means, rates = map(picks.column, (by, "mean", "rate"))
        ax.plot(sizes, means, "ko", fillstyle="none", markersize=10, label="OptPBCO's choice")
        ax.plot(sizes, rates, "k:", label="min(√(dT), T^(3/4))")
        ax.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)


def feedback(lab: Lab) -> None:
    axes = lab.panels("A noisy quadratic, least inside the ball", "The same, least outside it")
    predicted = {"BGD": 3 / 4, "BarrierBGD": 2 / 3, "TwoPointBGD": 1 / 2, "OGD": 1 / 2}
    learners = [BGD, BarrierBGD, TwoPointBGD, OGD, Optimizer]
    for ax, name, place in zip(axes, ("inside", "outside"), (0.25, 0.75), strict=True):
        problem = Quadratic(ball(4), np.full(4, place), noise=0.1)
        result = lab.sweep(learners, {name: problem}, lab.horizons(3e6, 1e6))
        lab.fit(result, "rounds", {**predicted, "Optimizer": None})
        plot_scaling(result, ax=ax, bounds=False)


FIGURES: list[Callable[[Lab], None]] = [
    bgd_bounds,
    reshaping,
    careful_descent,
    kernelized,
    crossing,
    feedback,
]


def reproduce(folder: Path, *, quick: bool) -> Iterator[tuple[Path, Table]]:
    """Writes each figure's PNG and CSV, and slopes.csv. Yields each PNG's path and its slopes."""
    new_figure, slopes = optional("matplotlib.figure", "plot").Figure, Table()
    folder.mkdir(parents=True, exist_ok=True)
    for number, draw in enumerate(FIGURES, 1):
        lab, name = Lab(new_figure(layout="constrained"), quick), f"{number}-{draw.__name__}"
        draw(lab)
        path = folder / f"{name.replace('_', '-')}.png"
        lab.figure.savefig(path, dpi=90)
        lab.numbers.to_csv(path.with_suffix(".csv"))
        slopes += [{"figure": number} | row for row in lab.slopes]
        slopes.to_csv(folder / "slopes.csv")
        yield path, lab.slopes
