"""Problems with known optima, sweeps over them, and plots."""

from bcofast.experiments.context_problems import ContextualQuadratic, LowerBound, Regression
from bcofast.experiments.plots import plot_path, plot_regret, plot_scaling
from bcofast.experiments.point_problems import Absolute, Linear, NonLipschitz, Quadratic
from bcofast.experiments.problem import CustomProblem, Problem
from bcofast.experiments.results import Sweep
from bcofast.experiments.sweeping import sweep
from bcofast.experiments.table import Table

__all__ = [
    "Absolute",
    "ContextualQuadratic",
    "CustomProblem",
    "Linear",
    "LowerBound",
    "NonLipschitz",
    "Problem",
    "Quadratic",
    "Regression",
    "Sweep",
    "Table",
    "plot_path",
    "plot_regret",
    "plot_scaling",
    "sweep",
]
