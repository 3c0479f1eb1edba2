"""Tunes named parameters under constraints."""

from bcofast.tuning.parameters import Choice, Integer, Real
from bcofast.tuning.tuner import Trial, Tuner

__all__ = ["Choice", "Integer", "Real", "Trial", "Tuner"]
