# Everything here is for Cython alone; see significance.pxd.
