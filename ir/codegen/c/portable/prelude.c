#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

/* What this file needs of a compiler, beyond C99. Don't build it with -ffast-math or the like. */
#if CHAR_BIT != 8 || INT_MAX != 2147483647 || PTRDIFF_MAX < 2147483647
#error "bytes must have 8 bits, an int 32, and a pointer at least 32"
#endif
#if FLT_RADIX != 2 || FLT_MANT_DIG != 24
#error "a float must be IEEE 754's binary32"
#endif
#if defined(__ARM_BIG_ENDIAN) || defined(__XTENSA_EB__) || (defined(__BYTE_ORDER__) && __BYTE_ORDER__ != 1234)
#error "the CPU must be little-endian"
#endif
typedef char pointers_fit_in_8_bytes[sizeof(void *) <= 8 ? 1 : -1];
typedef char signed_shifts_keep_the_sign[-8 >> 1 == -4 ? 1 : -1];
typedef char narrowing_keeps_the_low_bits[(int8_t)0xF8u == -8 && (int32_t)0xFFFFFFF8u == -8 ? 1 : -1];

/* Products are rounded before they are added. GCC has no such pragma, and does so with -std=c99. */
#if defined(__clang__) || !defined(__GNUC__)
#pragma STDC FP_CONTRACT OFF
#endif

/* A model may compare a value with itself, or with a number that its type cannot exceed. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wtautological-compare"
#elif defined(__GNUC__) && __GNUC__ >= 6
#pragma GCC diagnostic ignored "-Wbool-compare"
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"
#endif

/* The same bytes of a pool hold one type now and another later, so they are reached only through these types. */
#ifdef __GNUC__
#define MAY_ALIAS __attribute__((may_alias))
#else
#define MAY_ALIAS
#endif
typedef int16_t MAY_ALIAS mem_int16;
typedef uint16_t MAY_ALIAS mem_uint16;
typedef int32_t MAY_ALIAS mem_int32;
typedef int64_t MAY_ALIAS mem_int64;
typedef float MAY_ALIAS mem_float;
typedef double MAY_ALIAS mem_double;
typedef void *MAY_ALIAS mem_pointer;
