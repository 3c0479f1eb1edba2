# Everything here is for Cython alone; see kalman.pxd.
