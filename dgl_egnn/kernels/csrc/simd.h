/* Vectors of LANES floats, in GCC's portable vector types, and the activation on them. */
#ifndef SIMD_H
#define SIMD_H

#include <stdint.h>

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define INLINE static inline __attribute__((always_inline))

typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#define AT(pointer) (*(vec *)(pointer))

INLINE vec splat(float x) { return x - (vec){0}; }

/* max(x, floor), keeping a NaN in x so that a diverged model is noticed. */
INLINE vec at_least(vec x, float floor) {
#if LANES == 16 && defined(__AVX512F__)
    return _mm512_max_ps(splat(floor), x);
#elif LANES == 8 && defined(__AVX2__)
    return _mm256_max_ps(splat(floor), x);
#elif LANES == 4 && defined(__SSE2__)
    return _mm_max_ps(splat(floor), x);
#elif LANES == 4 && defined(__aarch64__)
    return vmaxq_f32(splat(floor), x);
#else
    uvec low = (uvec)(x < splat(floor));
    return (vec)((low & (uvec)splat(floor)) | (~low & (uvec)x));
#endif
}

INLINE float sum_lanes(vec x) {
    typedef float quad __attribute__((vector_size(16)));
    union { vec whole; quad quads[LANES / 4]; } u = {x};
    quad q = u.quads[0];
    for (int i = 1; i < LANES / 4; i++) q += u.quads[i];
    return (q[0] + q[2]) + (q[1] + q[3]);
}

/* Past this, the sigmoid is 0 or 1 to within 1e-13, and stopping keeps denormals out. */
#define SATURATION 30.0f

/* The sigmoid, for x >= -SATURATION. With -x log2(e) = n + f, n is added to the exponent
 * bits of a polynomial for 2^f, whose relative error on |f| <= 1/2 is about 1e-7. */
INLINE vec sigmoid(vec x) {
    const float rounder = 12582912.0f; /* 1.5 * 2^23: adding it leaves n in the low bits */
    vec t = at_least(x * -1.44269504f, -1.44269504f * SATURATION);
    vec n = t + rounder;
    vec f = t - (n - rounder);
    vec p = f * 1.327647e-3f + 9.675541e-3f;
    p = p * f + 5.550713e-2f;
    p = p * f + 2.402212e-1f;
    p = p * f + 6.931470e-1f;
    p = p * f + 1.0f;
    return 1.0f / (1.0f + (vec)((uvec)p + ((uvec)n << 23)));
}

/* Applies SiLU to n floats in place, and stores its derivative in `slope` if that is given. */
static void silu(float *restrict x, float *restrict slope, int64_t n) {
    if (!slope) {
        for (int64_t i = 0; i < n; i += LANES) {
            vec v = at_least(AT(x + i), -SATURATION);
            AT(x + i) = v * sigmoid(v);
        }
        return;
    }
    for (int64_t i = 0; i < n; i += LANES) {
        vec v = at_least(AT(x + i), -SATURATION), s = sigmoid(v), y = v * s;
        AT(x + i) = y;
        AT(slope + i) = s + y * (1.0f - s);
    }
}

#endif
