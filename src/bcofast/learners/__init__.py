"""Learners that play a point of the set."""

from bcofast.core.learner import Learner
from bcofast.learners.barrier import BarrierBGD
from bcofast.learners.bgd import BGD
from bcofast.learners.ogd import OGD
from bcofast.learners.optimizer import Optimizer
from bcofast.learners.two_point import TwoPointBGD

__all__ = ["BGD", "OGD", "BarrierBGD", "Learner", "Optimizer", "TwoPointBGD"]
