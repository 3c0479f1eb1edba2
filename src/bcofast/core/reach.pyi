# Everything here is for Cython alone; see reach.pxd.
