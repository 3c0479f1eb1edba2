# Everything here is for Cython alone; see _lens.pxd.
