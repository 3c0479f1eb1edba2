/* Exponential weights over points on a line. */

/* e^x to a relative 4e-6, for x up to 700. Weights are kept as logarithms, so that error never adds
 * up. Below -300 it stays at e^-300, so that squares of the results are still normal numbers. */
KERNEL double exp_weight(double x) {
    const double rounder = 0x1.8p52;
    double halves = (x > -300 ? x : -300) * 1.4426950408889634;
    double shifted = halves + rounder, f = halves - (shifted - rounder), q = f * f;
    /* 2^f on [-1/2, 1/2], in even and odd parts that can be worked out side by side. */
    double even = 1 + q * (0.240237185 + q * 0.009600402), odd = 0.693121990 + q * 0.055916936;
    double power = even + f * odd;
    uint64_t word, exponent;
    memcpy(&word, &power, sizeof word);
    memcpy(&exponent, &shifted, sizeof exponent);
    word += exponent << 52;
    memcpy(&power, &word, sizeof word);
    return power;
}

/* logs += min(rate x, cap), and masses = exp(logs) */
KERNEL void reweight(double *restrict logs, double *restrict masses, double rate, const double *x,
                     double cap, ptrdiff_t n) {
    LANES(i, n) {
        double change = rate * x[i];
        logs[i] += change < cap ? change : cap;
        masses[i] = exp_weight(logs[i]);
    }
}

/* The one-dimensional kernel K(mean + offset, scores[i]): 1 / |score - mean| if the played point
 * lies between the two, and otherwise 0. For a score within `width` of the mean it is `near`.
 * Returns masses . out, which costs nothing beside the divisions. n is a multiple of STRIP. */
KERNEL double kernel_values(double *restrict out, const double *scores, const double *masses,
                            double mean, double offset, double width, double near, ptrdiff_t n) {
    double side = offset < 0 ? -1 : 1, least = fabs(offset), s[STRIP] = {0};
    ptrdiff_t i = 0;
    STRIPS(i, n, l, {
        double gap = side * (scores[i] - mean);
        double far = gap >= least ? 1 / gap : 0;
        s[l] += masses[i] * (out[i] = fabs(gap) < width ? near : far);
    })
    return fold(fold_strip(s));
}
