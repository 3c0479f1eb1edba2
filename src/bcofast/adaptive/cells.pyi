# Everything here is for Cython alone; see cells.pxd.
