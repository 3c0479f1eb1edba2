# Everything here is for Cython alone; see moments.pxd.
