"""Reports: how much better a recommendation is than the start, and what is left to gain."""

from bcofast.reporting.report import Report, report_on
from bcofast.reporting.stopping import StoppingRule

__all__ = ["Report", "StoppingRule", "report_on"]
