# Everything here is for Cython alone; see model.pxd.
