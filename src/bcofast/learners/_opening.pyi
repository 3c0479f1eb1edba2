# Everything here is for Cython alone; see _opening.pxd.
