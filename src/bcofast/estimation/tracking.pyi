# Everything here is for Cython alone; see tracking.pxd.
