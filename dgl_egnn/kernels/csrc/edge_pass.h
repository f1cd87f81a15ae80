/* The edge work of one EGNN layer. For each edge u -> v, with r = x_v - x_u + offset:
 *
 *   m        = gate * silu(W2 silu(a_u + b_v + W1 [|r|, feat]) + b2)
 *   sum_v   += m
 *   shift_v += gate * r / (|r| + epsilon) * (w4 . silu(W3 m + b3))
 *
 * The caller owns every array and has checked shapes and indices. Arrays are row-major, and
 * weights are laid out as torch.nn.Linear holds them: (outputs, inputs).
 * `_library.py` mirrors this struct field by field.
 */
#ifndef EDGE_PASS_H
#define EDGE_PASS_H

#include <stdint.h>

enum { NO_DISTANCE, PLAIN_DISTANCE, SQUARED_DISTANCE };
enum { PASS_OK, PASS_NO_MEMORY };

typedef struct {
    int64_t num_src, num_dst, width, feat_size, dim, distance, num_parts;
    int64_t threads;   /* PyTorch's number even for fewer parts, or OpenMP would resize its pool */
    int64_t w1_stride; /* floats between rows of w1, which may be a slice of a wider matrix */
    double epsilon;    /* negative: no divisor */

    const int32_t *src, *dst; /* sorted by dst */
    const int64_t *order;     /* row of feat, gate and offset for each sorted edge, or NULL */
    const int64_t *parts;     /* (num_parts, 4): edges [begin, end), sources [low, high).
                                 No two parts share a destination. */

    const float *a, *b;           /* (num_src, width), (num_dst, width) */
    const float *x_src, *x_dst;   /* (nodes, dim), or NULL where neither |r| nor shift is used */
    const float *offset;          /* (edges, dim) or NULL */
    const float *feat, *gate;     /* (edges, feat_size), (edges) or NULL */
    const float *w1, *w2, *b2;
    const float *w3, *b3, *w4;    /* NULL: no shift */

    float *sum, *shift; /* results of the forward pass, zeroed by the caller */

    /* The backward pass reads these two, and adds to the rest, which the caller zeroes. */
    const float *d_sum, *d_shift;
    float *d_a, *d_b, *d_x_src, *d_x_dst, *d_feat, *d_gate; /* the last four may be NULL */
    float *d_w1, *d_w2, *d_b2, *d_w3, *d_b3, *d_w4;         /* d_w1 is contiguous */
} EdgePass;

#endif
