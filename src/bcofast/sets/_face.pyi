# Everything here is for Cython alone; see _face.pxd.
