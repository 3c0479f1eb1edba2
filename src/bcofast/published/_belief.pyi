# Everything here is for Cython alone; see _belief.pxd.
