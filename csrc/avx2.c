#include "kernels.h"

#ifdef BCO_X86_LEVELS
#define BCO_LEVEL "avx2"
#define BCO_TABLE bco_avx2_kernels
#define BCO_TARGET "avx2"
#define BCO_WIDTH 4
#include "table.inc"
#endif
