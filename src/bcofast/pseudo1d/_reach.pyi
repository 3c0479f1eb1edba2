# Everything here is for Cython alone; see _reach.pxd.
