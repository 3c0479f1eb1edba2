/* Compiles every kernel into the table BCO_TABLE, for the instruction set BCO_TARGET if given.
 * Its registers hold BCO_WIDTH doubles. */
#include <math.h>
#include <string.h>

#include "kernels.h"

#ifdef BCO_TARGET
#define TARGETED __attribute__((target(BCO_TARGET)))
#else
#define TARGETED
#endif
#define KERNEL static inline __attribute__((always_inline)) TARGETED
#define OUTLINED static __attribute__((noinline)) TARGETED

/* A loop whose turns are independent. */
#define LANES(l, count) _Pragma("omp simd") for (ptrdiff_t l = 0; l < (count); l++)

#include "quad.inc"
#include "probe.inc"
#include "vector.inc"
#include "matrix.inc"
#include "weights.inc"
#include "random.inc"

const bco_kernels BCO_TABLE = {
    .level = BCO_LEVEL,
    .sum = sum,
    .dot = dot,
    .squared_distance = squared_distance,
    .dot_absolute = dot_absolute,
    .affine = affine,
    .add_scaled = add_scaled,
    .advance = advance,
    .take_in = take_in,
    .combine = combine,
    .clip = clip,
    .stretch = stretch,
    .extremes = extremes,
    .above = above,
    .sum_above = sum_above,
    .probe = probe,
    .probe_stretched = probe_stretched,
    .step_from = step_from,
    .advance_in_box = advance_in_box,
    .step_in_box = step_in_box,
    .step_in_cube = step_in_cube,
    .step_and_probe = step_and_probe,
    .multiply = multiply,
    .add_rows = add_rows,
    .multiply_panels = multiply_panels,
    .add_products = add_products,
    .solve_upper = solve_upper,
    .rotate = rotate,
    .reweight = reweight,
    .kernel_values = kernel_values,
    .bits = bits,
    .normals = normals,
    .inverse_norms = inverse_norms,
};
