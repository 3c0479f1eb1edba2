# Everything here is for Cython alone; see pacing.pxd.
