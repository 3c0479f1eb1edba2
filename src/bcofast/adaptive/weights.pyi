# Everything here is for Cython alone; see weights.pxd.
