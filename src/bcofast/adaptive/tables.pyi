# Everything here is for Cython alone; see tables.pxd.
