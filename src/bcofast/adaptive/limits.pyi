# Everything here is for Cython alone; see limits.pxd.
