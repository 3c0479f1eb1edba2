/* Prints one hash of the kernels' results for each instruction set that the processor has. */
#include <stdio.h>
#include <string.h>

#include "kernels.h"

enum { N = 64 };

static uint64_t absorb(uint64_t hash, const void *data, size_t size) {
    for (size_t i = 0; i < size; i++) hash = (hash ^ ((const unsigned char *)data)[i]) * 1099511628211u;
    return hash;
}

int main(void) {
    const bco_kernels *vec;
    for (int level = 0; (vec = bco_supported_kernels(level)); level++) {
        static float u[N * N];
        static double matrix[N * N];
        bco_rng rng;
        uint64_t hash = 0;
        for (size_t i = 0; i < sizeof rng; i++) ((unsigned char *)&rng)[i] = i * i * i / 7;
        vec->normals(&rng, u, N * N / BCO_NORMALS_PER_STEP);
        for (int i = 0; i < N * N; i++) matrix[i] = u[i] / 3.0 + 4 * (i % (N + 1) == 0);
        for (int n = 1; n <= N; n++) {
            double x[N] = {0}, y[N] = {0}, z[N], sums[11];
            float copy[N];
            vec->inverse_norms(x, u, n, n);
            vec->probe_stretched(y, copy, matrix, matrix + N, x, 0.3, u, n);
            vec->step_in_cube(y, 0.7, u, -1, 1, n);
            bco_descent due = {y, matrix, matrix + N, x, copy, 0.2, -1, 1, n};
            vec->step_and_probe(z, copy, &due, 0.4, u + n);
            hash = absorb(hash, z, n * sizeof *z);
            sums[5] = vec->step_from(y, 0.1, copy, x, n);
            vec->advance_in_box(y, 0.2, x, matrix, matrix + N, n);
            vec->sum_above(sums + 6, y, 0.3, -0.4, n);
            vec->multiply(z, matrix, N, NULL, n, y, n);
            vec->add_rows(z, 0.1, x, matrix, N, NULL, n, n);
            double products[4 * N] = {0};
            vec->add_products(products, 0.3, matrix + 1, matrix, N, n, n / 8 * 8);
            hash = absorb(hash, products, sizeof products);
            vec->solve_upper(z, matrix, N, n);
            vec->rotate(y, z, 0.6, 0.8, n);
            sums[0] = vec->sum(z, n), sums[1] = vec->dot(y, z, n);
            sums[2] = vec->squared_distance(y, z, n);
            vec->extremes(sums + 3, y, x, n);
            vec->extremes(sums + 8, z, NULL, n);
            vec->affine(x, 0.1, 0.3, z, n);
            vec->above(z, x, 0.3, -0.4, n);
            sums[10] = vec->kernel_values(x, z, y, 0.1, 0.05, 0.01, 3, n / 16 * 16);
            vec->reweight(y, z, -vec->dot_absolute(z, x, n), x, 1, n);
            hash = absorb(absorb(hash, z, n * sizeof *z), sums, sizeof sums);
        }
        printf("%016llx\n", (unsigned long long)absorb(hash, u, sizeof u));
    }
    return 0;
}
