# Everything here is for Cython alone; see trust_region.pxd.
