# Everything here is for Cython alone; see relevance.pxd.
