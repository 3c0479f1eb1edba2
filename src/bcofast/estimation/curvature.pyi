# Everything here is for Cython alone; see curvature.pxd.
