# Everything here is for Cython alone; see _visits.pxd.
