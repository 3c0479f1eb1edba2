# Everything here is for Cython alone; see noise.pxd.
