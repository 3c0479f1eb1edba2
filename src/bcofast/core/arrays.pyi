# Everything here is for Cython alone; see arrays.pxd.
