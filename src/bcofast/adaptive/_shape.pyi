# Everything here is for Cython alone; see _shape.pxd.
