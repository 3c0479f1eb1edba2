# Everything here is for Cython alone; see failures.pxd.
