"""Convex sets."""

from bcofast.sets.ball import Ball
from bcofast.sets.base import Chart, ConvexSet
from bcofast.sets.box import Box
from bcofast.sets.custom import CustomSet
from bcofast.sets.polytope import Polytope
from bcofast.sets.simplex import Simplex

__all__ = ["Ball", "Box", "Chart", "ConvexSet", "CustomSet", "Polytope", "Simplex"]
