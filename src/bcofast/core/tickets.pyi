# Everything here is for Cython alone; see tickets.pxd.
