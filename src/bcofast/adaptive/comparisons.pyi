# Everything here is for Cython alone; see comparisons.pxd.
