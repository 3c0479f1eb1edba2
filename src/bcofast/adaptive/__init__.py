"""Learners that find their own scales, and have no theorem."""

from bcofast.adaptive.contextual import ContextualOptimizer

__all__ = ["ContextualOptimizer"]
