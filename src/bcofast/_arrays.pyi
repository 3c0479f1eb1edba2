# Everything here is for Cython alone; see _arrays.pxd.
