# Everything here is for Cython alone; see estimate.pxd.
