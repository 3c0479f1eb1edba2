# Everything here is for Cython alone; see steering.pxd.
