# Everything here is for Cython alone; see _prober.pxd.
