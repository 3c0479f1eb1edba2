#define BCO_LEVEL "baseline"
#define BCO_TABLE bco_baseline_kernels
#define BCO_WIDTH 2
#include "table.inc"
