# Everything here is for Cython alone; see curves.pxd.
