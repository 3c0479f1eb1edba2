# Everything here is for Cython alone; see _noise.pxd.
