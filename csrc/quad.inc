/* Four doubles, in one or two registers. Running sums are written with these, because compilers
 * vectorise them badly or not at all when they may not reorder additions. */

#ifdef __SSE2__
#include <immintrin.h>
#endif

#ifdef BCO_TARGET
#define PACK 4
#define WIDEN(p) {(p)[0], (p)[1], (p)[2], (p)[3]}
#else
#define PACK 2
#define WIDEN(p) {(p)[0], (p)[1]}
#endif

#if defined(BCO_TARGET)
#define LESSER _mm256_min_pd
#define GREATER _mm256_max_pd
#elif defined(__SSE2__)
#define LESSER _mm_min_pd
#define GREATER _mm_max_pd
#else
#define CHOOSE(test, a, b) (pack){a[0] test b[0] ? a[0] : b[0], a[1] test b[1] ? a[1] : b[1]}
#define LESSER(a, b) CHOOSE(<, a, b)
#define GREATER(a, b) CHOOSE(>, a, b)
#endif

#define EACH_PACK(p) for (int p = 0; p < 4 / PACK; p++)

typedef double pack __attribute__((vector_size(8 * PACK)));
typedef double loose_pack __attribute__((vector_size(8 * PACK), aligned(8), may_alias));
typedef struct {
    pack part[4 / PACK];
} quad;

KERNEL quad load(const double *x) {
    quad q;
    EACH_PACK(p) q.part[p] = *(const loose_pack *)(x + p * PACK);
    return q;
}

KERNEL quad load_floats(const float *x) {
    quad q;
    EACH_PACK(p) q.part[p] = (pack)WIDEN(x + p * PACK);
    return q;
}

KERNEL void store(double *out, quad q) { EACH_PACK(p) *(loose_pack *)(out + p * PACK) = q.part[p]; }

KERNEL quad stored(double *out, quad q) {
    store(out, q);
    return q;
}

KERNEL quad spread(double x) {
    quad q;
    EACH_PACK(p) q.part[p] = x - (pack){0};
    return q;
}

/* Straight from memory. Given `spread`, the compiler moves the shuffle after any arithmetic. */
KERNEL quad load_spread(const double *x) {
#ifdef BCO_TARGET
    return (quad){{_mm256_broadcast_sd(x)}};
#else
    return spread(*x);
#endif
}

KERNEL quad plus(quad a, quad b) {
    EACH_PACK(p) a.part[p] += b.part[p];
    return a;
}

KERNEL quad minus(quad a, quad b) {
    EACH_PACK(p) a.part[p] -= b.part[p];
    return a;
}

KERNEL quad times(quad a, quad b) {
    EACH_PACK(p) a.part[p] *= b.part[p];
    return a;
}

KERNEL quad over(quad a, quad b) {
    EACH_PACK(p) a.part[p] /= b.part[p];
    return a;
}

KERNEL quad lesser(quad a, quad b) {
    EACH_PACK(p) a.part[p] = LESSER(a.part[p], b.part[p]);
    return a;
}

KERNEL quad greater(quad a, quad b) {
    EACH_PACK(p) a.part[p] = GREATER(a.part[p], b.part[p]);
    return a;
}

KERNEL quad within(quad x, quad lo, quad hi) { return lesser(greater(x, lo), hi); }

KERNEL double clamp(double x, double lo, double hi) {
    x = x > lo ? x : lo;
    return x < hi ? x : hi;
}

/* 1 where a is positive, and otherwise 0. */
KERNEL quad is_positive(quad a) {
    typedef int64_t mask __attribute__((vector_size(8 * PACK)));
    EACH_PACK(p) a.part[p] = (pack)((mask)(a.part[p] > 0) & (mask)spread(1).part[0]);
    return a;
}

KERNEL quad absolute(quad a) { return greater(a, minus(spread(0), a)); }

KERNEL quad squared(quad a) { return times(a, a); }

KERNEL double square(double x) { return x * x; }

KERNEL double lane(quad q, int l) { return q.part[l / PACK][l % PACK]; }

KERNEL double fold(quad q) { return (lane(q, 0) + lane(q, 2)) + (lane(q, 1) + lane(q, 3)); }

/* The first `count` lanes, from 1 to 3. */
KERNEL void store_some(double *out, quad q, int count) {
    if (count > 1) out[0] = lane(q, 0), out[1] = lane(q, 1);
    if (count & 1) out[count - 1] = count > 1 ? lane(q, 2) : lane(q, 0);
}

KERNEL quad gather(double a, double b, double c, double d) {
#if PACK == 4
    return (quad){{{a, b, c, d}}};
#else
    return (quad){{{a, b}, {c, d}}};
#endif
}

/* The sums of four quads at once, which takes fewer shuffles than one at a time. */
KERNEL quad fold_each(quad a, quad b, quad c, quad d) {
#define PICK(x, i, y, j) gather(lane(x, i), lane(y, i), lane(x, j), lane(y, j))
    quad ab = plus(PICK(a, 0, b, 2), PICK(a, 1, b, 3));
    quad cd = plus(PICK(c, 0, d, 2), PICK(c, 1, d, 3));
    return plus(gather(lane(ab, 0), lane(ab, 1), lane(cd, 0), lane(cd, 1)),
                gather(lane(ab, 2), lane(ab, 3), lane(cd, 2), lane(cd, 3)));
}

KERNEL double least_lane(quad q) {
    q = lesser(lesser(q, spread(lane(q, 1))), lesser(spread(lane(q, 2)), spread(lane(q, 3))));
    return lane(q, 0);
}

KERNEL double greatest_lane(quad q) { return -least_lane(minus(spread(0), q)); }

/* Clang would unroll a strip first, and then vectorise across the strips with gathers. */
#ifdef __clang__
#define ONE_BY_ONE _Pragma("clang loop vectorize(disable)")
#else
#define ONE_BY_ONE
#endif

/* Runs a statement for each index from i on, in whole strips, and leaves i after the last. A strip
 * has a fixed length, so the compiler gives it the widest registers and needs no set-up. */
#define STRIP 16
#define STRIPS(i, n, l, statement)                                            \
    ONE_BY_ONE                                                                \
    for (ptrdiff_t start = i; start + STRIP <= n; start += STRIP, i += STRIP) \
        LANES(l, STRIP) {                                                     \
            const ptrdiff_t i = start + l;                                    \
            statement;                                                        \
        }

KERNEL quad fold_strip(const double *s) {
    return plus(plus(load(s), load(s + 4)), plus(load(s + 8), load(s + 12)));
}

/* Returns the sum over i < n of a term, given for four indices from i and for i alone.
 * The order of additions is the same on every instruction set. */
#define RETURN_SUM(i, n, four_terms, one_term)                      \
    quad total = spread(0);                                         \
    double rest = 0;                                                \
    ptrdiff_t i = 0;                                                \
    if (n >= STRIP) {                                               \
        double s[STRIP] = {0};                                      \
        STRIPS(i, n, l, s[l] += one_term)                           \
        total = fold_strip(s);                                      \
    }                                                               \
    for (; i + 4 <= n; i += 4) total = plus(total, four_terms);     \
    for (int left = n & 3; left > 0; left--, i++) rest += one_term; \
    return fold(total) + rest

/* Sets out[i] to a term, given as for RETURN_SUM, and leaves i at the last n & 3 numbers. */
#define FILL_FOURS(out, n, four_terms, one_term) \
    ptrdiff_t i = 0;                             \
    STRIPS(i, n, l, out[i] = one_term)           \
    for (; i + 4 <= n; i += 4) store(out + i, four_terms)

#define FILL(out, n, four_terms, one_term)    \
    FILL_FOURS(out, n, four_terms, one_term); \
    for (int left = n & 3; left > 0; left--, i++) out[i] = one_term
