/* Reductions and element-wise operations. */

KERNEL double sum(const double *x, ptrdiff_t n) { RETURN_SUM(i, n, load(x + i), x[i]); }

KERNEL double dot(const double *x, const double *y, ptrdiff_t n) {
    RETURN_SUM(i, n, times(load(x + i), load(y + i)), x[i] * y[i]);
}

KERNEL double squared_distance(const double *x, const double *y, ptrdiff_t n) {
    RETURN_SUM(i, n, squared(minus(load(x + i), load(y + i))), square(x[i] - y[i]));
}

/* |x| . y */
KERNEL double dot_absolute(const double *x, const double *y, ptrdiff_t n) {
    RETURN_SUM(i, n, times(absolute(load(x + i)), load(y + i)), fabs(x[i]) * y[i]);
}

/* out = a + b x */
KERNEL void affine(double *restrict out, double a, double b, const double *x, ptrdiff_t n) {
    FILL(out, n, plus(spread(a), times(spread(b), load(x + i))), a + b * x[i]);
}

/* y += a x */
KERNEL void add_scaled(double *restrict y, double a, const double *x, ptrdiff_t n) {
    FILL(y, n, plus(load(y + i), times(spread(a), load(x + i))), y[i] + a * x[i]);
}

/* y += a x, and returns its squared distance from `center` */
KERNEL double advance(double *restrict y, double a, const double *x, const double *center,
                      ptrdiff_t n) {
    RETURN_SUM(i, n,
               squared(minus(stored(y + i, plus(load(y + i), times(spread(a), load(x + i)))),
                             load(center + i))),
               square((y[i] += a * x[i]) - center[i]));
}

/* copy = x, and sums = (x . x, x . y). One pass, for an x that comes from main memory. */
KERNEL void take_in(double *restrict copy, double *sums, const double *x, const double *y,
                    ptrdiff_t n) {
    quad xx = spread(0), xy = xx, xx_odd = xx, xy_odd = xx;
    ptrdiff_t i = 0;
    for (; i + 8 <= n; i += 8) {
        __builtin_prefetch(x + i + 256);
        quad even = stored(copy + i, load(x + i)), odd = stored(copy + i + 4, load(x + i + 4));
        xx = plus(xx, squared(even)), xy = plus(xy, times(even, load(y + i)));
        xx_odd = plus(xx_odd, squared(odd)), xy_odd = plus(xy_odd, times(odd, load(y + i + 4)));
    }
    if (n & 4) {
        quad last = stored(copy + i, load(x + i));
        xx = plus(xx, squared(last)), xy = plus(xy, times(last, load(y + i))), i += 4;
    }
    double squares = 0, products = 0;
    for (int left = n & 3; left > 0; left--, i++)
        copy[i] = x[i], squares += x[i] * x[i], products += x[i] * y[i];
    sums[0] = fold(plus(xx, xx_odd)) + squares, sums[1] = fold(plus(xy, xy_odd)) + products;
}

/* out = a x + b y */
KERNEL void combine(double *restrict out, double a, const double *x, double b, const double *y,
                    ptrdiff_t n) {
    FILL(out, n, plus(times(spread(a), load(x + i)), times(spread(b), load(y + i))),
         a * x[i] + b * y[i]);
}

KERNEL void clip(double *restrict out, const double *x, const double *lo, const double *hi,
                 ptrdiff_t n) {
    FILL(out, n, within(load(x + i), load(lo + i), load(hi + i)), clamp(x[i], lo[i], hi[i]));
}

/* out = offset + scale x, coordinate by coordinate */
KERNEL void stretch(double *restrict out, const double *offset, const double *scale,
                    const double *x, ptrdiff_t n) {
    FILL(out, n, plus(load(offset + i), times(load(scale + i), load(x + i))),
         offset[i] + scale[i] * x[i]);
}

/* The least and the greatest of x; or of x / y, unless y is NULL. n is at least 1. */
KERNEL void extremes(double *range, const double *x, const double *y, ptrdiff_t n) {
    quad least = spread(INFINITY), greatest = spread(-INFINITY);
    ptrdiff_t i = 0;
    if (!y && n >= 4 * STRIP) {
        double low[STRIP], high[STRIP];
        LANES(l, STRIP) low[l] = INFINITY, high[l] = -INFINITY;
        STRIPS(i, n, l, {
            low[l] = x[i] < low[l] ? x[i] : low[l];
            high[l] = x[i] > high[l] ? x[i] : high[l];
        })
        for (int l = 0; l < STRIP; l += 4)
            least = lesser(load(low + l), least), greatest = greater(load(high + l), greatest);
    }
    for (; i + 4 <= n; i += 4) {
        quad value = y ? over(load(x + i), load(y + i)) : load(x + i);
        least = lesser(value, least), greatest = greater(value, greatest);
    }
    for (; i < n; i++) {
        quad value = spread(y ? x[i] / y[i] : x[i]);
        least = lesser(value, least), greatest = greater(value, greatest);
    }
    range[0] = least_lane(least), range[1] = greatest_lane(greatest);
}

KERNEL quad excess(quad x, double top, double shift) {
    return greater(minus(minus(x, spread(top)), spread(shift)), spread(0));
}

/* out = max(x - top - shift, 0) */
KERNEL void above(double *restrict out, const double *x, double top, double shift, ptrdiff_t n) {
    FILL(out, n, excess(load(x + i), top, shift), clamp(x[i] - top - shift, 0, INFINITY));
}

/* The sum and the number of the positive terms of `above`. */
KERNEL void sum_above(double *out, const double *x, double top, double shift, ptrdiff_t n) {
    quad sums = spread(0), counts = sums;
    double total = 0, count = 0;
    ptrdiff_t i = 0;
    for (; i + 4 <= n; i += 4) {
        quad terms = excess(load(x + i), top, shift);
        sums = plus(sums, terms), counts = plus(counts, is_positive(terms));
    }
    for (int left = n & 3; left > 0; left--, i++) {
        quad term = excess(spread(x[i]), top, shift);
        total += lane(term, 0), count += lane(is_positive(term), 0);
    }
    out[0] = fold(sums) + total, out[1] = fold(counts) + count;
}
