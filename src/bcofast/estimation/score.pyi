# Everything here is for Cython alone; see score.pxd.
