# Everything here is for Cython alone; see scouting.pxd.
