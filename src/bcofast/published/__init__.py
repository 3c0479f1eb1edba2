"""The methods that have a theorem, one in each module."""

from bcofast.published.barrier import BarrierBGD
from bcofast.published.bgd import BGD
from bcofast.published.kernelized import KernelizedEXP3
from bcofast.published.ogd import OGD
from bcofast.published.optpbco import OptPBCO
from bcofast.published.pseudo1d_ogd import Pseudo1dOGD
from bcofast.published.two_point import TwoPointBGD

__all__ = ["BGD", "OGD", "BarrierBGD", "KernelizedEXP3", "OptPBCO", "Pseudo1dOGD", "TwoPointBGD"]
