/* SFC64 bits, and single-precision normals from them by the Box-Muller transform.
 * Only correctly rounded operations are used (no libm), so the values are the same everywhere. */

typedef uint64_t words __attribute__((vector_size(8 * BCO_WIDTH), aligned(8), may_alias));

/* Two registers of streams go side by side, which is as many as fit, unless one holds them all. */
enum { ABREAST = BCO_WIDTH < BCO_STREAMS ? 2 : 1 };

KERNEL words rotated_by_24(words x) {
#if BCO_WIDTH == 4
    const uint64_t low = 0x0403020100070605, high = low + 0x0808080808080808;
    return (words)_mm256_shuffle_epi8((__m256i)x, (__m256i)(words){low, high, low, high});
#else
    return (x << 24) | (x >> 40);
#endif
}

/* out[step * BCO_STREAMS + l] is the next output of stream l. */
KERNEL void bits(bco_rng *rng, uint64_t *restrict out, ptrdiff_t steps) {
#define EACH(p) for (int p = 0; p < ABREAST; p++)
#define PART(array, p) ((words *)((array) + l))[p]
    for (int l = 0; l < BCO_STREAMS; l += ABREAST * BCO_WIDTH) {
        words a[ABREAST], b[ABREAST], c[ABREAST], counter[ABREAST];
        EACH(p) a[p] = PART(rng->a, p), b[p] = PART(rng->b, p);
        EACH(p) c[p] = PART(rng->c, p), counter[p] = PART(rng->counter, p);
        for (ptrdiff_t step = 0; step < steps; step++) EACH(p) {
            words word = a[p] + counter[p] + b[p];
            a[p] = b[p] ^ (b[p] >> 11), b[p] = c[p] + (c[p] << 3);
            c[p] = rotated_by_24(c[p]) + word, counter[p] += 1;
            PART(out + step * BCO_STREAMS, p) = word;
        }
        EACH(p) PART(rng->a, p) = a[p], PART(rng->b, p) = b[p];
        EACH(p) PART(rng->c, p) = c[p], PART(rng->counter, p) = counter[p];
    }
}

KERNEL uint32_t float_to_bits(float x) {
    uint32_t word;
    memcpy(&word, &x, sizeof word);
    return word;
}

KERNEL float bits_to_float(uint32_t word) {
    float x;
    memcpy(&x, &word, sizeof x);
    return x;
}

/* The word's top 31 bits give a uniform u in (0, 1]. Write 2^31 u = 2^e m, with m in
 * [sqrt(1/2), sqrt(2)). Then ln m = 2 atanh(s), for s = (m - 1) / (m + 1). */
KERNEL void split_uniform(uint32_t word, float *s, float *halvings) {
    const uint32_t root_half = 0x3f3504f3;
    uint32_t shifted = float_to_bits((float)(int32_t)((word >> 1) | 1)) - root_half;
    float m = bits_to_float((shifted & 0x7fffff) + root_half);
    *s = (m - 1) / (m + 1), *halvings = (float)(31 - (int32_t)(shifted >> 23));
}

/* -ln(u) */
KERNEL float exponential(float s, float halvings) {
    float q = s * s;
    return halvings * 0.69314718f - s * (2 + q * (0.66655622f + q * 0.41201995f));
}

/* sin of an angle uniform in (-pi/4, pi/4), from the word's low 31 bits. */
KERNEL float random_sine(uint32_t word) {
    float angle = (float)(int32_t)(word << 1) * (0.78539816f / 2147483648.0f), q = angle * angle;
    return angle + angle * q * (-0.16666651f + q * (8.3319787e-3f + q * -1.9495636e-4f));
}

enum { CHUNK = 32 };

/* Separate short passes keep each chain of dependent steps within the processor's window, and share
 * out the divisions and square roots. The angles' bits are drawn while the radii's roots finish. */
OUTLINED void chunk_of_normals(bco_rng *rng, float *restrict out, ptrdiff_t steps) {
    _Alignas(64) union {
        uint64_t words[CHUNK * BCO_STREAMS];
        uint32_t halves[2 * CHUNK * BCO_STREAMS];
    } random;
    _Alignas(64) float radii[CHUNK * BCO_STREAMS], sine[CHUNK * BCO_STREAMS];
    ptrdiff_t pairs = steps * BCO_STREAMS, first = (steps + 1) / 2;
    bits(rng, random.words, first);
    LANES(i, pairs) split_uniform(random.halves[i], &radii[i], &sine[i]);
    LANES(i, pairs) radii[i] = sqrtf(exponential(radii[i], sine[i]));
    bits(rng, random.words + first * BCO_STREAMS, steps - first);
    LANES(i, pairs) sine[i] = random_sine(random.halves[pairs + i]);
    /* (cos + sin, cos - sin) is sqrt(2) times a uniform point of the circle's first quadrant.
     * The bit that each word has left over picks a sign. */
    LANES(i, pairs) {
        float cosine = sqrtf(1 - sine[i] * sine[i]);
        out[i] = bits_to_float(float_to_bits(radii[i] * (cosine + sine[i])) ^
                               (random.halves[i] << 31));
        out[pairs + i] = bits_to_float(float_to_bits(radii[i] * (cosine - sine[i])) ^
                                       (random.halves[pairs + i] & 0x80000000u));
    }
}

/* Writes steps * BCO_NORMALS_PER_STEP standard normals. */
KERNEL void normals(bco_rng *rng, float *restrict out, ptrdiff_t steps) {
    for (; steps > 0; steps -= CHUNK, out += CHUNK * BCO_NORMALS_PER_STEP)
        chunk_of_normals(rng, out, steps < CHUNK ? steps : CHUNK);
}

KERNEL double squared_norm(const float *x, ptrdiff_t n) {
    RETURN_SUM(i, n, squared(load_floats(x + i)), (double)x[i] * x[i]);
}

/* A short row's squares, lane by lane. It reads on to a multiple of four. */
KERNEL quad squares(const float *x, ptrdiff_t n) {
    quad total = spread(0);
    for (ptrdiff_t i = 0; i < n; i += 4) {
        quad part = load_floats(x + i);
        if (i + 4 > n) part = times(part, gather(1, n - i > 1, n - i > 2, 0));
        total = i ? plus(total, squared(part)) : squared(part);
    }
    return total;
}

KERNEL void squared_norms(double *restrict out, const float *rows, ptrdiff_t count, ptrdiff_t n) {
    ptrdiff_t r = 0;
    for (; n < 16 && r + 4 <= count; r += 4) {
        const float *x = rows + r * n;
        store(out + r, fold_each(squares(x, n), squares(x + n, n), squares(x + 2 * n, n),
                                 squares(x + 3 * n, n)));
    }
    for (; r < count; r++) out[r] = squared_norm(rows + r * n, n);
}

/* out[r] = 1 / |row r|, in double precision, for `count` packed rows of length n.
 * A zero row becomes a unit vector; the sign of its first zero is as random as any other. */
KERNEL void inverse_norms(double *restrict out, float *rows, ptrdiff_t count, ptrdiff_t n) {
    /* Short rows are unrolled, each length for itself. */
#define UNROLLED(length) case length: squared_norms(out, rows, count, length); break
    switch (n) {
        UNROLLED(1); UNROLLED(2); UNROLLED(3); UNROLLED(4); UNROLLED(5); UNROLLED(6); UNROLLED(7);
        UNROLLED(8); UNROLLED(9); UNROLLED(10); UNROLLED(11); UNROLLED(12); UNROLLED(13);
        UNROLLED(14); UNROLLED(15);
        default: squared_norms(out, rows, count, n);
    }
    LANES(r, count) out[r] = 1 / sqrt(out[r]);
    if (sum(out, count) < INFINITY) return;
    for (ptrdiff_t r = 0; r < count; r++)
        if (out[r] == INFINITY) rows[r * n] = copysignf(1, rows[r * n]), out[r] = 1;
}
