#include "kernels.h"

extern const bco_kernels bco_baseline_kernels, bco_avx2_kernels, bco_avx512_kernels;

const bco_kernels *bco_supported_kernels(int index) {
    if (index == 0) return &bco_baseline_kernels;
#ifdef BCO_X86_LEVELS
    if (index == 1 && __builtin_cpu_supports("avx2")) return &bco_avx2_kernels;
    if (index == 2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        return &bco_avx512_kernels;
#endif
    return NULL;
}
