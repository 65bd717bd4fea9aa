/* With another compiler, define this as whatever follows an array's name to align it. */
#ifndef ALIGNED
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#endif

static inline float float_from_bits(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline uint32_t bits_of_float(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline double double_from_bits(uint64_t bits)
{
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline uint64_t bits_of_double(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

/* x * fraction / 2^31, with halves rounded up. */
static inline int32_t multiply_high(int32_t x, int32_t fraction)
{
    return (int32_t)(((int64_t)x * fraction + (1 << 30)) >> 31);
}

static inline int32_t larger(int32_t a, int32_t b) { return a > b ? a : b; }

static inline int32_t smaller(int32_t a, int32_t b) { return a < b ? a : b; }

/* A cast is undefined for a number that doesn't fit. These give the least integer for it. */
static inline int32_t int32_from_float(float x) { return fabsf(x) < 0x1p31f ? (int32_t)x : INT32_MIN; }

static inline int32_t int32_from_double(double x) { return fabs(x) < 0x1p31 ? (int32_t)x : INT32_MIN; }

static inline int64_t int64_from_double(double x) { return fabs(x) < 0x1p63 ? (int64_t)x : INT64_MIN; }

static inline uint64_t uint64_from_double(double x)
{
    return x >= 0x1p63 && x < 0x1p64 ? (uint64_t)x : (uint64_t)int64_from_double(x);
}

static inline float from_bf16(uint16_t bits) { return float_from_bits((uint32_t)bits << 16); }

/* To the nearest, ties to even. */
static inline uint16_t to_bf16(float x)
{
    const uint32_t bits = bits_of_float(x);
    return (uint16_t)((isnan(x) ? bits | 0x400000u : bits + 0x7FFFu + (bits >> 16 & 1u)) >> 16);
}

static inline float from_f16(uint16_t bits)
{
    const uint32_t sign = (uint32_t)(bits & 0x8000u) << 16, magnitude = bits & 0x7FFFu;
    if (magnitude < 0x400u) return float_from_bits(sign | bits_of_float((float)magnitude * 0x1p-24f));
    return float_from_bits(sign | ((magnitude << 13) + ((magnitude < 0x7C00u ? 112u : 224u) << 23)));
}

/* To the nearest, ties to even. */
static inline uint16_t to_f16(float x)
{
    const uint32_t sign = bits_of_float(x) >> 16 & 0x8000u, magnitude = bits_of_float(x) & 0x7FFFFFFFu;
    if (magnitude >= 0x47800000u) return (uint16_t)(sign | (magnitude > 0x7F800000u ? 0x7E00u : 0x7C00u));
    if (magnitude < 0x38800000u) return (uint16_t)(sign | (uint32_t)rintf(fabsf(x) * 0x1p24f));
    return (uint16_t)(sign | (((magnitude + 0xFFFu + (magnitude >> 13 & 1u)) >> 13) - (112u << 10)));
}

/* A float that a second rounding takes to where a single one would have taken x. */
static inline float round_to_odd(double x)
{
    const float nearest = (float)x;
    if (nearest == x || isnan(x)) return nearest;
    return float_from_bits((bits_of_float(nearest) - (fabs(nearest) > fabs(x))) | 1u);
}

static inline int count_ones(uint64_t bits)
{
    int count = 0;
    for (; bits != 0; bits &= bits - 1) count++;
    return count;
}

static inline int leading_zeros(uint64_t bits, int width)
{
    for (; bits != 0; bits >>= 1) width--;
    return width;
}

static inline int trailing_zeros(uint64_t bits, int width) { return bits ? count_ones(~bits & (bits - 1)) : width; }
