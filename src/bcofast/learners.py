"""Learners that play a point of the set."""

from bcofast.adaptive import Optimizer
from bcofast.core.learner import Learner
from bcofast.published import BGD, OGD, BarrierBGD, TwoPointBGD

__all__ = ["BGD", "OGD", "BarrierBGD", "Learner", "Optimizer", "TwoPointBGD"]
