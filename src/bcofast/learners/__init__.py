"""Learners that play a point of the set."""

from bcofast.learners.base import Learner
from bcofast.learners.bgd import BGD
from bcofast.learners.ogd import OGD
from bcofast.learners.optimizer import Optimizer

__all__ = ["BGD", "OGD", "Learner", "Optimizer"]
