"""Learners that play a point of the set."""

from bcofast.core.learner import Learner
from bcofast.learners.optimizer import Optimizer
from bcofast.published import BGD, OGD, BarrierBGD, TwoPointBGD

__all__ = ["BGD", "OGD", "BarrierBGD", "Learner", "Optimizer", "TwoPointBGD"]
