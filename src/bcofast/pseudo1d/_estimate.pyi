# Everything here is for Cython alone; see _estimate.pxd.
