# Everything here is for Cython alone; see _covariance.pxd.
