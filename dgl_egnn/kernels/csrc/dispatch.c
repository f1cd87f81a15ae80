/* The library's exported functions: which variants this processor runs, and how to call them. */
#include "edge_pass.h"

#define EXPORT __attribute__((visibility("default")))

enum { GENERIC, AVX2, AVX512 };

int edge_pass_generic(const EdgePass *, int backward);
#ifdef X86_VARIANTS
int edge_pass_avx2(const EdgePass *, int backward);
int edge_pass_avx512(const EdgePass *, int backward);
#endif

/* Lets the caller notice a library built from other sources than its own. */
EXPORT int egnn_struct_size(void) { return (int)sizeof(EdgePass); }

EXPORT int egnn_supports(int variant) {
#ifdef X86_VARIANTS
    if (variant == AVX2) return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (variant == AVX512) return __builtin_cpu_supports("avx512f") != 0;
#endif
    return variant == GENERIC;
}

EXPORT int egnn_edge_pass(int variant, const EdgePass *pass, int backward) {
#ifdef X86_VARIANTS
    if (variant == AVX2) return edge_pass_avx2(pass, backward);
    if (variant == AVX512) return edge_pass_avx512(pass, backward);
#endif
    (void)variant;
    return edge_pass_generic(pass, backward);
}
