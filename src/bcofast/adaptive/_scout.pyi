# Everything here is for Cython alone; see _scout.pxd.
