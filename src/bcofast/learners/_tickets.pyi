# Everything here is for Cython alone; see _tickets.pxd.
