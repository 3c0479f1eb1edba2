# Everything here is for Cython alone; see _change.pxd.
