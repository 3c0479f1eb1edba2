# Everything here is for Cython alone; see _warm_start.pxd.
