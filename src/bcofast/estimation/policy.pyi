# Everything here is for Cython alone; see policy.pxd.
