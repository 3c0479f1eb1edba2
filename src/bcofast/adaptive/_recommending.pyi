# Everything here is for Cython alone; see _recommending.pxd.
