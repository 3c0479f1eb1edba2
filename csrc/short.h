/* The probe kernels again, for inlining: on a few coordinates a dispatched call costs more than
 * the arithmetic. They work coordinate by coordinate, so the results are the same. */
#ifndef BCO_SHORT_H
#define BCO_SHORT_H

#include <stddef.h>

#define BCO_SHORT 4
#define KERNEL static inline
#include "probe.inc"
#undef KERNEL

#endif
