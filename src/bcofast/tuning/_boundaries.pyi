# Everything here is for Cython alone; see _boundaries.pxd.
