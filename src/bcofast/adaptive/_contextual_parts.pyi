# Everything here is for Cython alone; see _contextual_parts.pxd.
