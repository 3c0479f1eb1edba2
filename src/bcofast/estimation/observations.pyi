# Everything here is for Cython alone; see observations.pxd.
