# Everything here is for Cython alone; see _sentry.pxd.
