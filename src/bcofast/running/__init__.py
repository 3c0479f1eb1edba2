"""Drives a learner against a loss."""

from bcofast.running.driver import minimize, run
from bcofast.running.result import Result, Trace

__all__ = ["Result", "Trace", "minimize", "run"]
