"""Tunes named parameters under constraints."""

from bcofast.tuning.parameters import Choice, Integer, Ordered, Real
from bcofast.tuning.tuner import Trial, Tuner

__all__ = ["Choice", "Integer", "Ordered", "Real", "Trial", "Tuner"]
