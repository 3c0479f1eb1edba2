# Everything here is for Cython alone; see _drift.pxd.
