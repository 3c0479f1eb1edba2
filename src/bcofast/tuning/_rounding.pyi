# Everything here is for Cython alone; see _rounding.pxd.
