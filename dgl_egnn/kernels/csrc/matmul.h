/* Small matrix products that stay in cache, in register tiles. */
#ifndef MATMUL_H
#define MATMUL_H

#include "simd.h"

/* C = start + A B. A is read through two strides, so it may be a transpose. B, C and start have
 * `cols` floats a row, a multiple of LANES. */
typedef struct {
    const float *a;
    int64_t a_row, a_col;
    const float *b;
    const float *start; /* NULL: zero */
    int64_t start_row;  /* 0 for a bias, `cols` to accumulate into C */
    float *c;
    int64_t rows, depth, cols;
} Product;

/* AVX-512 and NEON have 32 vector registers; SSE and AVX2 have 16. */
#if LANES == 16 || defined(__aarch64__)
#define WIDE_REGISTERS 1
#else
#define WIDE_REGISTERS 0
#endif

INLINE void tile(const Product *p, int64_t row, int64_t col, const int R, const int V) {
    const int64_t cols = p->cols, a_row = p->a_row, a_col = p->a_col;
    vec acc[12][4];
#pragma GCC unroll 12
    for (int r = 0; r < R; r++)
#pragma GCC unroll 4
        for (int v = 0; v < V; v++)
            acc[r][v] = p->start ? AT(p->start + (row + r) * p->start_row + col + v * LANES)
                                 : (vec){0};
    const float *a = p->a + row * a_row, *b = p->b + col;
#pragma GCC unroll 1
    for (int64_t k = p->depth; k > 0; k--, a += a_col, b += cols) {
        vec right[4];
#pragma GCC unroll 4
        for (int v = 0; v < V; v++) right[v] = AT(b + v * LANES);
#pragma GCC unroll 12
        for (int r = 0; r < R; r++) {
            vec s = splat(a[r * a_row]);
#pragma GCC unroll 4
            for (int v = 0; v < V; v++) acc[r][v] += s * right[v];
        }
    }
    float *c = p->c + row * cols + col;
#pragma GCC unroll 12
    for (int r = 0; r < R; r++)
#pragma GCC unroll 4
        for (int v = 0; v < V; v++) AT(c + r * cols + v * LANES) = acc[r][v];
}

/* All rows of V vectors' worth of columns, R rows at a time while that many are left. */
INLINE void panel(const Product *p, int64_t col, const int R, const int V) {
    int64_t row = 0;
    for (; row + R <= p->rows && p->rows - row != R + 2; row += R) tile(p, row, col, R, V);
    for (; row + 4 <= p->rows; row += 4) tile(p, row, col, 4, V);
    for (; row + 2 <= p->rows; row += 2) tile(p, row, col, 2, V);
    for (; row < p->rows; row++) tile(p, row, col, 1, V);
}

static void multiply(Product p) {
    int64_t col = 0, left = p.cols / LANES;
    if (WIDE_REGISTERS)
        for (; left >= 4 && left != 5; left -= 4, col += 4 * LANES) panel(&p, col, 6, 4);
    for (; left >= 2 && left != 3; left -= 2, col += 2 * LANES)
        panel(&p, col, WIDE_REGISTERS ? 12 : 6, 2);
    if (left == 3) panel(&p, col, WIDE_REGISTERS ? 8 : 4, 3);
    if (left == 1) panel(&p, col, 8, 1);
}

#endif
