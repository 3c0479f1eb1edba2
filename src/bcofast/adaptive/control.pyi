# Everything here is for Cython alone; see control.pxd.
