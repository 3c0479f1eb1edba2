# Everything here is for Cython alone; see nearest.pxd.
