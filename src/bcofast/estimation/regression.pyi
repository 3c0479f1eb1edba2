# Everything here is for Cython alone; see regression.pxd.
