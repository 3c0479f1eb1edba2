# Everything here is for Cython alone; see _rows.pxd.
