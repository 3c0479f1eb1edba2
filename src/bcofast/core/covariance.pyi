# Everything here is for Cython alone; see covariance.pxd.
