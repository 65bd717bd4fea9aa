/* The baseline for microcontrollers: int8 layers as anyone would first write them. Images are channels-last. */
#include <stdint.h>

typedef struct { int32_t zero_point, low, high; } output_range;
typedef struct { int height, width, channels; } image;
typedef struct { int height, width, stride_y, stride_x, pad_y, pad_x; } window;
typedef struct { int32_t multiplier, shift; } factor;

static inline int32_t rescale(int32_t x, factor by) {
    int right = by.shift < 0 ? -by.shift : 0;
    int32_t raised = by.shift > 0 ? (int32_t)((uint32_t)x << by.shift) : x;
    int32_t product = (int32_t)(((int64_t)raised * by.multiplier + (1 << 30)) >> 31);
    int32_t mask = (int32_t)((1u << right) - 1);
    return (product >> right) + ((product & mask) > (mask >> 1) + (product < 0));
}

static inline int8_t finish(int32_t x, output_range range) {
    x += range.zero_point;
    return (int8_t)(x < range.low ? range.low : x > range.high ? range.high : x);
}

static inline void convolve(const int8_t *x, image in, int32_t zero_point, const int8_t *weights, window w, int groups,
                            const int32_t *bias, const factor *factors, output_range range, int8_t *y, image out) {
    int depth = in.channels / groups, columns = out.channels / groups;
    for (int row = 0; row < out.height; row++)
        for (int column = 0; column < out.width; column++)
            for (int channel = 0; channel < out.channels; channel++) {
                int32_t sum = bias[channel];
                for (int down = 0; down < w.height; down++)
                    for (int right = 0; right < w.width; right++) {
                        int r = row * w.stride_y - w.pad_y + down, c = column * w.stride_x - w.pad_x + right;
                        if (r < 0 || r >= in.height || c < 0 || c >= in.width) continue;
                        const int8_t *a = x + (r * in.width + c) * in.channels + channel / columns * depth;
                        const int8_t *b = weights + ((channel * w.height + down) * w.width + right) * depth;
                        for (int i = 0; i < depth; i++) sum += (a[i] - zero_point) * b[i];
                    }
                *y++ = finish(rescale(sum, factors[channel]), range);
            }
}

static inline void add(const int8_t *a, int32_t a_zero, const int8_t *b, int32_t b_zero, const factor *factors,
                       output_range range, int8_t *y, int count) {
    for (int i = 0; i < count; i++) {
        int32_t left = rescale((a[i] - a_zero) * (1 << 20), factors[0]);
        int32_t right = rescale((b[i] - b_zero) * (1 << 20), factors[1]);
        y[i] = finish(rescale(left + right, factors[2]), range);
    }
}

static inline void global_average(const int8_t *x, image in, int8_t *y) {
    int count = in.height * in.width;
    for (int channel = 0; channel < in.channels; channel++) {
        int32_t sum = 0;
        for (int i = 0; i < count; i++) sum += x[i * in.channels + channel];
        y[channel] = (int8_t)((sum > 0 ? sum + count / 2 : sum - count / 2) / count);
    }
}
