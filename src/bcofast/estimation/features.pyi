# Everything here is for Cython alone; see features.pxd.
