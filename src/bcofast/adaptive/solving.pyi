# Everything here is for Cython alone; see solving.pxd.
