# Everything here is for Cython alone; see scaling.pxd.
