# Everything here is for Cython alone; see open_ranges.pxd.
