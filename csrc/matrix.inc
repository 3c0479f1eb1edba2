/* Dense row-major matrices. Rows go four at a time, to share the loads of the vector. */

/* Row r of the matrix, or of those `chosen` from it. */
#define ROW(r) (matrix + (chosen ? chosen[r] : (r)) * stride)

KERNEL quad multiply4(const double *a, const double *b, const double *c, const double *d,
                      const double *x, ptrdiff_t n) {
    quad sa = spread(0), sb = sa, sc = sa, sd = sa;
    ptrdiff_t i = 0;
    for (; i + 4 <= n; i += 4) {
        quad part = load(x + i);
        sa = plus(sa, times(load(a + i), part));
        sb = plus(sb, times(load(b + i), part));
        sc = plus(sc, times(load(c + i), part));
        sd = plus(sd, times(load(d + i), part));
    }
    quad totals = fold_each(sa, sb, sc, sd);
    for (int left = n & 3; left > 0; left--, i++)
        totals = plus(totals, times(gather(a[i], b[i], c[i], d[i]), spread(x[i])));
    return totals;
}

/* out = matrix x, for the first `rows` rows, or for the `chosen` ones unless that is NULL */
KERNEL void multiply(double *restrict out, const double *matrix, ptrdiff_t stride,
                     const int64_t *chosen, ptrdiff_t rows, const double *x, ptrdiff_t n) {
    ptrdiff_t r = 0;
    for (; r + 4 <= rows; r += 4)
        store(out + r, multiply4(ROW(r), ROW(r + 1), ROW(r + 2), ROW(r + 3), x, n));
    if (r + 1 == rows) {
        out[r] = dot(ROW(r), x, n);
    } else if (r < rows) {
        quad totals = multiply4(ROW(r), ROW(r + 1), ROW(rows - 1), ROW(r), x, n);
        out[r] = lane(totals, 0), out[r + 1] = lane(totals, 1), out[rows - 1] = lane(totals, 2);
    }
}

/* y += a (weights . matrix), with the rows picked as in `multiply` */
KERNEL void add_rows(double *restrict y, double a, const double *weights, const double *matrix,
                     ptrdiff_t stride, const int64_t *chosen, ptrdiff_t rows, ptrdiff_t n) {
    ptrdiff_t r = 0;
    for (; r + 4 <= rows; r += 4) {
        const double *m0 = ROW(r), *m1 = ROW(r + 1), *m2 = ROW(r + 2), *m3 = ROW(r + 3);
        double w0 = a * weights[r], w1 = a * weights[r + 1];
        double w2 = a * weights[r + 2], w3 = a * weights[r + 3];
        for (ptrdiff_t i = 0; i < n; i++)
            y[i] += (w0 * m0[i] + w1 * m1[i]) + (w2 * m2[i] + w3 * m3[i]);
    }
    for (; r < rows; r++) add_scaled(y, a * weights[r], ROW(r), n);
}

/* out = offset + M x for an n-by-k matrix M, packed as panels of BCO_PANEL rows so that their sums
 * stay in registers. Panel p holds its columns from starts[p] on; those before are zero, which
 * halves the work for a triangular M. The offset and the last panel are padded with zeros. */
KERNEL void multiply_panels(double *restrict out, const double *offset, const double *panels,
                            const int64_t *starts, ptrdiff_t n, const double *x, ptrdiff_t k) {
    for (ptrdiff_t row = 0; row < n; row += BCO_PANEL) {
        quad s0 = spread(0), s1 = s0, s2 = s0, s3 = s0;
        for (ptrdiff_t j = *starts++; j < k; j++, panels += BCO_PANEL) {
            quad weight = spread(x[j]);
            s0 = plus(s0, times(weight, load(panels)));
            s1 = plus(s1, times(weight, load(panels + 4)));
            s2 = plus(s2, times(weight, load(panels + 8)));
            s3 = plus(s3, times(weight, load(panels + 12)));
        }
        double last[BCO_PANEL], *sums = row + BCO_PANEL <= n ? out + row : last;
        store(sums, plus(s0, load(offset + row)));
        store(sums + 4, plus(s1, load(offset + row + 4)));
        store(sums + 8, plus(s2, load(offset + row + 8)));
        store(sums + 12, plus(s3, load(offset + row + 12)));
        if (sums == last) memcpy(out + row, last, (n - row) * sizeof *out);
    }
}

/* A whole register. Each lane has a sum of its own, so its width does not change the result. */
typedef double wide __attribute__((vector_size(8 * BCO_WIDTH), aligned(8), may_alias));

/* `add_products` for one or two registers of columns, whose sums stay in registers. */
KERNEL void add_tile(double *out, double a, const double *x, const double *y, ptrdiff_t stride,
                     ptrdiff_t depth, const int registers) {
    wide sums[4][2] = {0};
    for (ptrdiff_t r = 0; r < depth; r++, x += stride, y += stride)
        for (int i = 0; i < 4; i++)
            for (int k = 0; k < registers; k++) sums[i][k] += x[i] * ((const wide *)y)[k];
    for (int i = 0; i < 4; i++)
        for (int k = 0; k < registers; k++) ((wide *)(out + i * stride))[k] += a * sums[i][k];
}

/* Four rows of out += a X' Y. X has four columns, and Y a multiple of eight. Both have `depth`
 * rows. All three matrices have the same stride. */
KERNEL void add_products(double *out, double a, const double *x, const double *y, ptrdiff_t stride,
                         ptrdiff_t depth, ptrdiff_t columns) {
    ptrdiff_t j = 0;
    for (; j + 2 * BCO_WIDTH <= columns; j += 2 * BCO_WIDTH)
        add_tile(out + j, a, x, y + j, stride, depth, 2);
    if (j < columns) add_tile(out + j, a, x, y + j, stride, depth, 1);
}

/* x = R^-1 x for an upper triangular R */
KERNEL void solve_upper(double *restrict x, const double *matrix, ptrdiff_t stride, ptrdiff_t n) {
    ptrdiff_t end = n;
    for (; end >= 4; end -= 4) {
        const double *a = matrix + (end - 4) * (stride + 1);
        const double *b = a + stride, *c = b + stride, *d = c + stride;
        double *y = x + end - 4;
        quad left = minus(load(y), multiply4(a + 4, b + 4, c + 4, d + 4, x + end, n - end));
        /* Reciprocals keep the divisions off the chain of dependent steps. */
        double y3 = lane(left, 3) * (1 / d[3]);
        double y2 = (lane(left, 2) - c[3] * y3) * (1 / c[2]);
        double y1 = (lane(left, 1) - b[3] * y3 - b[2] * y2) * (1 / b[1]);
        double y0 = (lane(left, 0) - a[3] * y3 - a[2] * y2 - a[1] * y1) * (1 / a[0]);
        store(y, gather(y0, y1, y2, y3));
    }
    for (; end > 0; end--) {
        const double *row = matrix + (end - 1) * (stride + 1);
        x[end - 1] = (x[end - 1] - dot(row + 1, x + end, n - end)) / row[0];
    }
}

/* A Givens rotation: (x, y) = (c x + s y, c y - s x) */
KERNEL void rotate(double *restrict x, double *restrict y, double c, double s, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double first = x[i];
        x[i] = c * first + s * y[i];
        y[i] = c * y[i] - s * first;
    }
}
