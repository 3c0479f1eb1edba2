# Everything here is for Cython alone; see surrogate.pxd.
