# Everything here is for Cython alone; see selection.pxd.
