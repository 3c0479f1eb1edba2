# Everything here is for Cython alone; see _valleys.pxd.
