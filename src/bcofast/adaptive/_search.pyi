# Everything here is for Cython alone; see _search.pxd.
