# Everything here is for Cython alone; see polynomial.pxd.
