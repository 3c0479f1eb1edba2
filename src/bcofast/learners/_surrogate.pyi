# Everything here is for Cython alone; see _surrogate.pxd.
