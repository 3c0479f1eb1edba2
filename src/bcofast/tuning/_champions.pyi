# Everything here is for Cython alone; see _champions.pxd.
