/* Reductions and element-wise operations. */

KERNEL double sum(const double *x, ptrdiff_t n) { RETURN_SUM(i, n, load(x + i), x[i]); }

KERNEL double dot(const double *x, const double *y, ptrdiff_t n) {
    RETURN_SUM(i, n, times(load(x + i), load(y + i)), x[i] * y[i]);
}

KERNEL double squared_distance(const double *x, const double *y, ptrdiff_t n) {
    RETURN_SUM(i, n, squared(minus(load(x + i), load(y + i))), (x[i] - y[i]) * (x[i] - y[i]));
}

/* y += a x */
KERNEL void add_scaled(double *restrict y, double a, const double *x, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) y[i] += a * x[i];
}

/* out = a x + b y */
KERNEL void combine(double *restrict out, double a, const double *x, double b, const double *y,
                    ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) out[i] = a * x[i] + b * y[i];
}

KERNEL void clip(double *restrict out, const double *x, const double *lo, const double *hi,
                 ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) out[i] = clamp(x[i], lo[i], hi[i]);
}

/* out = offset + scale x, coordinate by coordinate */
KERNEL void stretch(double *restrict out, const double *offset, const double *scale,
                    const double *x, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) out[i] = offset[i] + scale[i] * x[i];
}

/* The least and the greatest of x / y and zero. */
KERNEL void ratio_range(double *range, const double *x, const double *y, ptrdiff_t n) {
    quad least = spread(0), greatest = least;
    ptrdiff_t i = 0;
    for (; i + 4 <= n; i += 4) {
        quad ratio = over(load(x + i), load(y + i));
        least = lesser(ratio, least), greatest = greater(ratio, greatest);
    }
    for (; i < n; i++) {
        quad ratio = spread(x[i] / y[i]);
        least = lesser(ratio, least), greatest = greater(ratio, greatest);
    }
    range[0] = least_lane(least), range[1] = greatest_lane(greatest);
}
