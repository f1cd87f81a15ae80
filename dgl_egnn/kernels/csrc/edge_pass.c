/* The fused edge pass of edge_pass.h, built once for each VARIANT and its LANES.
 *
 * Edges go through the whole chain a tile at a time, so nothing of size edges x width is ever
 * stored: the backward pass computes each tile again. Each thread takes one part of the edges,
 * and gradients that parts share are added up in a fixed order, so that runs repeat exactly.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "edge_pass.h"
#include "matmul.h"

#define TILE 48
/* Keeps the root's gradient finite at coincident nodes. Equal to ROOT_GUARD in graph/edges.py. */
#define ROOT_GUARD 1e-16f

#define EACH_VECTOR(j, n) for (int64_t j = 0; j < (n); j += LANES)

/* Hands out zeroed, cache-aligned arrays from one block; a first round without a block measures. */
typedef struct { float *block; int64_t used; } Arena;

static float *take(Arena *arena, int64_t n) {
    float *array = arena->block ? arena->block + arena->used : NULL;
    arena->used += (n + 15) / 16 * 16;
    return array;
}

static int64_t padded(int64_t n) { return (n + LANES - 1) / LANES * LANES; }

/* Weights with rows padded to whole vectors: `wN` as (inputs, outputs), `wN_t` the other way. */
typedef struct {
    int64_t h, hp, k, kp; /* width and number of edge inputs, each also padded */
    float *w1, *w2, *w3, *w1_t, *w2_t, *w3_t, *b2, *b3, *w4;
} Weights;

/* One thread's tile and its share of the gradients. */
typedef struct {
    int64_t row[TILE]; /* of feat, gate and offset */
    float length[TILE], gate[TILE], scale[TILE], phi[TILE], d_phi[TILE], d_gate[TILE];
    float *r, *in, *y1, *y2, *m, *y3, *slope1, *slope2, *slope3, *d, *d_in;
    float *d_w1, *d_w2, *d_w3, *d_b2, *d_b3, *d_w4, *d_a, *d_x_src;
} Worker;

static void lay_out(Arena *arena, const EdgePass *p, Weights *w, Worker *workers, int backward) {
    const int64_t h = w->h, hp = w->hp;
    w->w1 = take(arena, w->k * hp), w->w1_t = take(arena, backward * h * w->kp);
    w->w2 = take(arena, h * hp), w->w2_t = take(arena, backward * h * hp);
    w->w3 = take(arena, h * hp), w->w3_t = take(arena, backward * h * hp);
    w->b2 = take(arena, hp), w->b3 = take(arena, hp), w->w4 = take(arena, hp);
    for (int64_t part = 0; part < p->num_parts; part++) {
        Worker *t = workers + part;
        t->r = take(arena, TILE * p->dim), t->in = take(arena, TILE * w->k);
        t->y1 = take(arena, TILE * hp), t->y2 = take(arena, TILE * hp);
        t->y3 = take(arena, TILE * hp);
        t->m = p->gate && p->w3 ? take(arena, TILE * hp) : t->y2;
        if (!backward) continue;
        const int64_t sources = p->parts[4 * part + 3] - p->parts[4 * part + 2];
        t->slope1 = take(arena, TILE * hp), t->slope2 = take(arena, TILE * hp);
        t->slope3 = take(arena, TILE * hp), t->d = take(arena, TILE * hp);
        t->d_in = take(arena, TILE * w->kp), t->d_w1 = take(arena, w->k * hp);
        t->d_w2 = take(arena, h * hp), t->d_w3 = take(arena, h * hp);
        t->d_b2 = take(arena, hp), t->d_b3 = take(arena, hp), t->d_w4 = take(arena, hp);
        t->d_a = take(arena, sources * h), t->d_x_src = take(arena, sources * p->dim);
    }
}

static void pack(float *w, float *w_t, const float *from, int64_t stride, int64_t outputs,
                 int64_t inputs) {
    for (int64_t o = 0; o < outputs; o++) {
        for (int64_t i = 0; i < inputs; i++) w[i * padded(outputs) + o] = from[o * stride + i];
        if (w_t) memcpy(w_t + o * padded(inputs), from + o * stride, inputs * sizeof(float));
    }
}

static void add_transposed(float *to, const float *from, int64_t outputs, int64_t inputs) {
    for (int64_t o = 0; o < outputs; o++)
        for (int64_t i = 0; i < inputs; i++) to[o * inputs + i] += from[i * padded(outputs) + o];
}

/* to += factor * from, for rows that need not be padded. */
INLINE void add_row(float *restrict to, const float *restrict from, float factor, int64_t n) {
    int64_t j = 0;
    for (; j + LANES <= n; j += LANES) AT(to + j) += factor * AT(from + j);
    for (; j < n; j++) to[j] += factor * from[j];
}

/* to = x + y, likewise. */
INLINE void sum_rows(float *restrict to, const float *x, const float *y, int64_t n) {
    int64_t j = 0;
    for (; j + LANES <= n; j += LANES) AT(to + j) = AT(x + j) + AT(y + j);
    for (; j < n; j++) to[j] = x[j] + y[j];
}

INLINE float dot(const float *x, const float *y, int64_t n) {
    vec total = {0};
    EACH_VECTOR(j, n) total += AT(x + j) * AT(y + j);
    return sum_lanes(total);
}

static void add_column_sums(float *to, const float *rows, int64_t n, int64_t hp) {
    EACH_VECTOR(j, hp) {
        vec total = {0};
        for (int64_t e = 0; e < n; e++) total += AT(rows + e * hp + j);
        AT(to + j) += total;
    }
}

/* out = bias + in W, for n edges. */
static void apply(float *out, const float *in, int64_t stride, int64_t inputs, const float *w,
                  const float *bias, int64_t n, int64_t cols) {
    multiply((Product){in, stride, 1, w, bias, 0, out, n, inputs, cols});
}

/* d_w += in^T d_out, for n edges. */
static void add_weight_gradient(float *d_w, const float *in, int64_t stride, int64_t inputs,
                                const float *d_out, int64_t n, int64_t hp) {
    multiply((Product){in, 1, stride, d_out, d_w, hp, d_w, inputs, n, hp});
}

INLINE void geometry(const EdgePass *p, Worker *t, int64_t first, int64_t n, const int64_t dim) {
    for (int64_t e = 0; e < n; e++) {
        const float *u = p->x_src + p->src[first + e] * dim;
        const float *v = p->x_dst + p->dst[first + e] * dim;
        float square = ROOT_GUARD;
        for (int64_t c = 0; c < dim; c++) {
            float r = v[c] - u[c];
            if (p->offset) r += p->offset[t->row[e] * dim + c];
            t->r[e * dim + c] = r;
            square += r * r;
        }
        t->length[e] = square;
    }
    const float epsilon = (float)p->epsilon;
    for (int64_t e = 0; e < n; e++) t->length[e] = sqrtf(t->length[e]);
    for (int64_t e = 0; e < n; e++) t->scale[e] = 1.0f / (t->length[e] + epsilon);
    if (epsilon < 0)
        for (int64_t e = 0; e < n; e++) t->scale[e] = 1.0f;
}

/* Fills the tile for n edges. The slopes are kept if the worker has room for them. */
INLINE void compute_tile(const EdgePass *p, const Weights *w, Worker *t, int64_t first, int64_t n,
                         const int64_t h, const int64_t dim) {
    const int64_t hp = padded(h), k = w->k, has_distance = p->distance != NO_DISTANCE;
    for (int64_t e = 0; e < n; e++) {
        t->row[e] = p->order ? p->order[first + e] : first + e;
        t->gate[e] = p->gate ? p->gate[t->row[e]] : 1.0f;
    }
    if (p->x_src) geometry(p, t, first, n, dim);
    for (int64_t e = 0; e < n; e++) {
        float *in = t->in + e * k, length = t->length[e];
        if (has_distance) *in++ = p->distance == SQUARED_DISTANCE ? length * length : length;
        if (p->feat_size)
            memcpy(in, p->feat + t->row[e] * p->feat_size, p->feat_size * sizeof(float));
        sum_rows(t->y1 + e * hp, p->a + p->src[first + e] * h, p->b + p->dst[first + e] * h, h);
    }
    multiply((Product){t->in, k, 1, w->w1, t->y1, hp, t->y1, n, k, hp});
    silu(t->y1, t->slope1, n * hp);
    apply(t->y2, t->y1, hp, h, w->w2, w->b2, n, hp);
    silu(t->y2, t->slope2, n * hp);
    if (!p->w3) return;
    if (p->gate)
        for (int64_t e = 0; e < n; e++)
            EACH_VECTOR(j, hp) AT(t->m + e * hp + j) = t->gate[e] * AT(t->y2 + e * hp + j);
    apply(t->y3, t->m, hp, h, w->w3, w->b3, n, hp);
    silu(t->y3, t->slope3, n * hp);
    for (int64_t e = 0; e < n; e++) t->phi[e] = dot(t->y3 + e * hp, w->w4, hp);
}

INLINE void scatter_tile(const EdgePass *p, Worker *t, int64_t first, int64_t n, const int64_t h,
                         const int64_t dim) {
    for (int64_t e = 0; e < n; e++) {
        const int64_t v = p->dst[first + e];
        add_row(p->sum + v * h, t->y2 + e * padded(h), t->gate[e], h);
        if (!p->w3) continue;
        const float step = t->gate[e] * t->scale[e] * t->phi[e];
        for (int64_t c = 0; c < dim; c++) p->shift[v * dim + c] += step * t->r[e * dim + c];
    }
}

/* Back through phi_z. Leaves its share of the gradient of m in t->d. */
INLINE void shift_gradients(const EdgePass *p, const Weights *w, Worker *t, int64_t first,
                            int64_t n, const int64_t h, const int64_t dim) {
    const int64_t hp = padded(h);
    for (int64_t e = 0; e < n; e++) {
        float along = 0;
        for (int64_t c = 0; c < dim; c++)
            along += p->d_shift[p->dst[first + e] * dim + c] * t->r[e * dim + c];
        t->d_phi[e] = along * t->scale[e] * t->gate[e];
        t->d_gate[e] = along * t->scale[e] * t->phi[e];
    }
    EACH_VECTOR(j, hp) {
        vec d_w4 = {0}, d_b3 = {0}, w4 = AT(w->w4 + j);
        for (int64_t e = 0; e < n; e++) {
            d_w4 += t->d_phi[e] * AT(t->y3 + e * hp + j);
            d_b3 += AT(t->slope3 + e * hp + j) *= t->d_phi[e] * w4;
        }
        AT(t->d_w4 + j) += d_w4;
        AT(t->d_b3 + j) += d_b3;
    }
    add_weight_gradient(t->d_w3, t->m, hp, h, t->slope3, n, hp);
    apply(t->d, t->slope3, hp, h, w->w3_t, NULL, n, hp);
}

/* Back to the coordinates, through the distance input and the shift's direction. */
INLINE void geometry_gradients(const EdgePass *p, Worker *t, int64_t first, int64_t n, int64_t low,
                               const float *d_distance, const int64_t dim) {
    for (int64_t e = 0; e < n; e++) {
        const int64_t u = p->src[first + e] - low, v = p->dst[first + e];
        float d_length = d_distance[e], step = 0;
        if (p->distance == SQUARED_DISTANCE) d_length *= 2 * t->length[e];
        if (p->w3) {
            step = t->gate[e] * t->scale[e] * t->phi[e];
            if (p->epsilon >= 0) d_length -= t->d_phi[e] * t->phi[e] * t->scale[e];
        }
        const float radial = d_length / t->length[e];
        for (int64_t c = 0; c < dim; c++) {
            float d_r = radial * t->r[e * dim + c];
            if (p->w3) d_r += step * p->d_shift[v * dim + c];
            p->d_x_dst[v * dim + c] += d_r;
            t->d_x_src[u * dim + c] -= d_r;
        }
    }
}

/* Each slope array is overwritten with the gradient of its activation's input. */
INLINE void tile_gradients(const EdgePass *p, const Weights *w, Worker *t, int64_t first,
                           int64_t n, int64_t low, const int64_t h, const int64_t dim) {
    const int64_t hp = padded(h), has_distance = p->distance != NO_DISTANCE;
    if (p->w3) {
        shift_gradients(p, w, t, first, n, h, dim);
    } else {
        memset(t->d, 0, n * hp * sizeof(float));
        memset(t->d_gate, 0, sizeof t->d_gate);
    }
    for (int64_t e = 0; e < n; e++) {
        float *d = t->d + e * hp;
        add_row(d, p->d_sum + p->dst[first + e] * h, 1.0f, h);
        if (p->d_gate) p->d_gate[t->row[e]] = t->d_gate[e] + dot(d, t->y2 + e * hp, hp);
        EACH_VECTOR(j, hp) AT(t->slope2 + e * hp + j) *= t->gate[e] * AT(d + j);
    }
    add_column_sums(t->d_b2, t->slope2, n, hp);
    add_weight_gradient(t->d_w2, t->y1, hp, h, t->slope2, n, hp);
    apply(t->d, t->slope2, hp, h, w->w2_t, NULL, n, hp);

    float d_distance[TILE] = {0};
    for (int64_t e = 0; e < n; e++) {
        float *d = t->slope1 + e * hp;
        EACH_VECTOR(j, hp) AT(d + j) *= AT(t->d + e * hp + j);
        add_row(t->d_a + (p->src[first + e] - low) * h, d, 1.0f, h);
        add_row(p->d_b + p->dst[first + e] * h, d, 1.0f, h);
        if (has_distance && p->d_x_dst) d_distance[e] = dot(d, w->w1, hp);
    }
    add_weight_gradient(t->d_w1, t->in, w->k, w->k, t->slope1, n, hp);
    if (p->d_feat) {
        apply(t->d_in, t->slope1, hp, h, w->w1_t, NULL, n, w->kp);
        for (int64_t e = 0; e < n; e++)
            memcpy(p->d_feat + t->row[e] * p->feat_size, t->d_in + e * w->kp + has_distance,
                   p->feat_size * sizeof(float));
    }
    if (p->d_x_dst) geometry_gradients(p, t, first, n, low, d_distance, dim);
}

INLINE void run_tiles(const EdgePass *p, const Weights *w, Worker *t, const int64_t *part,
                      int backward, const int64_t h, const int64_t dim) {
    for (int64_t first = part[0]; first < part[1]; first += TILE) {
        const int64_t n = part[1] - first < TILE ? part[1] - first : TILE;
        compute_tile(p, w, t, first, n, h, dim);
        if (backward) tile_gradients(p, w, t, first, n, part[2], h, dim);
        else scatter_tile(p, t, first, n, h, dim);
    }
}

static void run_part(const EdgePass *p, const Weights *w, Worker *t, const int64_t *part,
                     int backward) {
    /* At small widths the loops over a row cost as much as their work unless they unroll. */
    if (p->dim == 3 && w->h == 16) run_tiles(p, w, t, part, backward, 16, 3);
    else if (p->dim == 3 && w->h == 32) run_tiles(p, w, t, part, backward, 32, 3);
    else run_tiles(p, w, t, part, backward, w->h, p->dim);
}

static void collect(const EdgePass *p, const Weights *w, const Worker *t, const int64_t *part) {
    const int64_t h = w->h, low = part[2], sources = part[3] - low;
    add_row(p->d_a + low * h, t->d_a, 1.0f, sources * h);
    if (p->d_x_src) add_row(p->d_x_src + low * p->dim, t->d_x_src, 1.0f, sources * p->dim);
    add_transposed(p->d_w1, t->d_w1, h, w->k);
    add_transposed(p->d_w2, t->d_w2, h, h);
    add_row(p->d_b2, t->d_b2, 1.0f, h);
    if (!p->w3) return;
    add_transposed(p->d_w3, t->d_w3, h, h);
    add_row(p->d_b3, t->d_b3, 1.0f, h);
    add_row(p->d_w4, t->d_w4, 1.0f, h);
}

#define JOIN(a, b) a##b
#define NAMED(variant) JOIN(edge_pass_, variant)

int NAMED(VARIANT)(const EdgePass *p, int backward) {
    const int64_t h = p->width, k = p->feat_size + (p->distance != NO_DISTANCE);
    Weights w = {.h = h, .hp = padded(h), .k = k, .kp = padded(k)};
    Worker *workers = calloc(p->num_parts, sizeof(Worker));
    if (!workers) return PASS_NO_MEMORY;
    Arena arena = {NULL, 0};
    lay_out(&arena, p, &w, workers, backward);
    void *memory = calloc(arena.used + 16, sizeof(float));
    if (!memory) {
        free(workers);
        return PASS_NO_MEMORY;
    }
    arena = (Arena){(float *)(((uintptr_t)memory + 63) / 64 * 64), 0};
    lay_out(&arena, p, &w, workers, backward);

    if (k) pack(w.w1, backward ? w.w1_t : NULL, p->w1, p->w1_stride, h, k);
    pack(w.w2, backward ? w.w2_t : NULL, p->w2, h, h, h);
    memcpy(w.b2, p->b2, h * sizeof(float));
    if (p->w3) {
        pack(w.w3, backward ? w.w3_t : NULL, p->w3, h, h, h);
        memcpy(w.b3, p->b3, h * sizeof(float));
        memcpy(w.w4, p->w4, h * sizeof(float));
    }

#pragma omp parallel for schedule(static, 1) if (p->num_parts > 1) num_threads(p->threads)
    for (int64_t part = 0; part < p->num_parts; part++)
        run_part(p, &w, workers + part, p->parts + 4 * part, backward);
    if (backward)
        for (int64_t part = 0; part < p->num_parts; part++)
            collect(p, &w, workers + part, p->parts + 4 * part);

    free(memory);
    free(workers);
    return PASS_OK;
}
