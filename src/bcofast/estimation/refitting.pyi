# Everything here is for Cython alone.
