# Everything here is for Cython alone; see _bearings.pxd.
