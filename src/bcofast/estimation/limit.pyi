# Everything here is for Cython alone; see limit.pxd.
