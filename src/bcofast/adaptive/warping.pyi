# Everything here is for Cython alone; see warping.pxd.
