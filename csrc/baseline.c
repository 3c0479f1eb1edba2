#define BCO_LEVEL "baseline"
#define BCO_TABLE bco_baseline_kernels
#include "table.inc"
