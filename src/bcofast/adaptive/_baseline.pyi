# Everything here is for Cython alone; see _baseline.pxd.
