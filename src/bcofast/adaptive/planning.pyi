# Everything here is for Cython alone; see planning.pxd.
