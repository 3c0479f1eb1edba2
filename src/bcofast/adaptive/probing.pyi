# Everything here is for Cython alone; see probing.pxd.
