# Everything here is for Cython alone; see _planner.pxd.
