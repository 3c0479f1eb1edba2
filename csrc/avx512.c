#include "kernels.h"

#ifdef BCO_X86_LEVELS
#define BCO_LEVEL "avx512"
#define BCO_TABLE bco_avx512_kernels
#define BCO_TARGET "avx512f,avx512dq,avx512vl"
#define BCO_WIDTH 8
#include "table.inc"
#endif
