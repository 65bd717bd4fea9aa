/* The simulated hardware: it decodes a program, and checks every address as a memory protection unit would.
 * Addresses and strides are in bytes. A tile is `pixels` rows of NPU_LANES 32-bit values in local memory. */
#include <string.h>

#include "npu.h"

/* LOAD and STORE move a box of elements between a slot of main memory ("far") and local memory ("near").
 * MOVE is a LOAD whose far side is local memory too. */
typedef struct { uint32_t slot, far, near, size, counts[3], far_strides[3], near_strides[3]; } transfer;
typedef struct { uint32_t to, bytes, value; } fill;
/* sums[rows][columns][lanes] += (input[..][..][depth] - zero_point) * weights[height][width][depth][lanes] */
typedef struct {
    uint32_t is_integer, sums, input, weights, rows, columns, depth, height, width, row_step, column_step;
    int32_t zero_point;
} convolve;
typedef struct { uint32_t is_integer, sums, addend, pixels; } add;
typedef struct { uint32_t sums, pixels; float low, high; } clamp;
/* Each result replaces the first byte of its sum. */
typedef struct { uint32_t sums, scales, shifts, pixels; int32_t zero_point, low, high; } requantize;

static int is_local(uint32_t start, uint64_t bytes) { return start % 4 == 0 && start + bytes <= NPU_LOCAL_BYTES; }
static int is_tile(uint32_t start, uint64_t pixels) { return is_local(start, pixels * NPU_LANES * 4); }
static void *local(npu_device *device, uint32_t start) { return (uint8_t *)device->local + start; }

static int box_fits(const transfer *c, uint64_t start, const uint32_t *strides, uint64_t bytes)
{
    uint64_t end = start + c->size;
    for (int axis = 0; axis < 3; axis++) {
        uint64_t reach = (uint64_t)(c->counts[axis] - 1) * strides[axis];
        if (!c->counts[axis] || reach > bytes) return 0;
        end += reach;
    }
    return end <= bytes;
}

static void move_row(uint8_t *to, size_t to_step, const uint8_t *from, size_t from_step, size_t count, size_t size)
{
    if (to_step == size && from_step == size) memmove(to, from, count * size);
    else if (size == 4) for (size_t at = 0; at < count; at++) memmove(to + at * to_step, from + at * from_step, 4);
    else for (size_t at = 0; at < count; at++) to[at * to_step] = from[at * from_step];
}

static int32_t run_transfer(npu_device *device, const transfer *c, const npu_span *slots, uint32_t opcode)
{
    if (c->slot >= NPU_SLOTS || (c->size != 1 && c->size != 4)) return NPU_BAD_COMMAND;
    const npu_span slot = opcode == NPU_MOVE ? (npu_span){local(device, 0), NPU_LOCAL_BYTES} : slots[c->slot];
    if (!box_fits(c, c->far, c->far_strides, slot.bytes)) return NPU_OUT_OF_BOUNDS;
    if (!box_fits(c, c->near, c->near_strides, NPU_LOCAL_BYTES)) return NPU_OUT_OF_BOUNDS;
    for (size_t i = 0; i < c->counts[0]; i++)
        for (size_t j = 0; j < c->counts[1]; j++) {
            uint8_t *far = slot.start + c->far + i * c->far_strides[0] + j * c->far_strides[1];
            uint8_t *near = (uint8_t *)local(device, c->near) + i * c->near_strides[0] + j * c->near_strides[1];
            if (opcode != NPU_STORE) move_row(near, c->near_strides[2], far, c->far_strides[2], c->counts[2], c->size);
            else move_row(far, c->far_strides[2], near, c->near_strides[2], c->counts[2], c->size);
        }
    return NPU_OK;
}

static int32_t run_fill(npu_device *device, const fill *c)
{
    if (!is_local(c->to, c->bytes)) return NPU_OUT_OF_BOUNDS;
    memset(local(device, c->to), (uint8_t)c->value, c->bytes);
    return NPU_OK;
}

static void float_products(float *restrict sums, const float *x, const float *weights, size_t count)
{
    for (size_t at = 0; at < count; at++, weights += NPU_LANES)
        for (int lane = 0; lane < NPU_LANES; lane++) sums[lane] += x[at] * weights[lane];
}

/* Sums are unsigned so that they wrap. */
static void integer_products(uint32_t *restrict sums, const int8_t *x, const int8_t *weights, size_t count, int8_t zero)
{
    for (size_t at = 0; at < count; at++, weights += NPU_LANES)
        for (int lane = 0; lane < NPU_LANES; lane++) sums[lane] += (uint32_t)((x[at] - zero) * weights[lane]);
}

static int32_t run_convolve(npu_device *device, const convolve *c)
{
    const uint32_t sizes[] = {c->rows, c->columns, c->depth, c->height, c->width, c->row_step, c->column_step};
    for (size_t at = 0; at < sizeof sizes / sizeof *sizes; at++)
        if (sizes[at] < 1 || sizes[at] > 4096) return NPU_BAD_COMMAND;
    const uint32_t size = c->is_integer ? 1 : 4, run = c->width * c->depth;
    const uint64_t input_rows = (c->rows - 1) * c->row_step + c->height;
    const uint64_t input_columns = (c->columns - 1) * c->column_step + c->width;
    const uint64_t weights = (uint64_t)c->height * run * NPU_LANES;
    if (!is_tile(c->sums, c->rows * c->columns) || !is_local(c->weights, weights * size) ||
        !is_local(c->input, input_rows * input_columns * c->depth * size))
        return NPU_OUT_OF_BOUNDS;
    for (uint32_t pixel = 0; pixel < c->rows * c->columns; pixel++)
        for (uint32_t tap = 0; tap < c->height; tap++) {
            uint32_t row = pixel / c->columns * c->row_step + tap, column = pixel % c->columns * c->column_step;
            void *sums = local(device, c->sums + pixel * NPU_LANES * 4);
            void *x = local(device, c->input + (row * (uint32_t)input_columns + column) * c->depth * size);
            void *taps = local(device, c->weights + tap * run * NPU_LANES * size);
            if (c->is_integer) integer_products(sums, x, taps, run, (int8_t)c->zero_point);
            else float_products(sums, x, taps, run);
        }
    device->multiplications += weights * c->rows * c->columns;
    return NPU_OK;
}

static int32_t run_add(npu_device *device, const add *c)
{
    if (!is_tile(c->sums, c->pixels) || !is_tile(c->addend, c->pixels)) return NPU_OUT_OF_BOUNDS;
    void *sums = local(device, c->sums), *addend = local(device, c->addend);
    for (uint32_t at = 0; at < c->pixels * NPU_LANES; at++) {
        if (c->is_integer) ((uint32_t *)sums)[at] += ((uint32_t *)addend)[at];
        else ((float *)sums)[at] += ((float *)addend)[at];
    }
    return NPU_OK;
}

static int32_t run_clamp(npu_device *device, const clamp *c)
{
    if (!is_tile(c->sums, c->pixels)) return NPU_OUT_OF_BOUNDS;
    float *sums = local(device, c->sums);
    for (uint32_t at = 0; at < c->pixels * NPU_LANES; at++) {
        float raised = sums[at] < c->low ? c->low : sums[at]; /* NaN passes through. */
        sums[at] = raised > c->high ? c->high : raised;
    }
    return NPU_OK;
}

/* x * scale / 2^31 * 2^shift, rounded twice as TFLite does: first halves go up, and then away from zero. */
static int64_t rescale(int32_t x, int32_t scale, int32_t shift)
{
    int left = shift > 0 ? shift & 31 : 0, right = shift < 0 ? (int)(-(uint32_t)shift & 31) : 0;
    int64_t product = ((int64_t)(int32_t)((uint32_t)x << left) * scale + (1 << 30)) >> 31;
    int64_t half = (int64_t)1 << right >> 1;
    return product < 0 ? -((half - product) >> right) : (product + half) >> right;
}

static int32_t run_requantize(npu_device *device, const requantize *c)
{
    if (!is_tile(c->sums, c->pixels) || !is_tile(c->scales, c->pixels) || !is_tile(c->shifts, c->pixels))
        return NPU_OUT_OF_BOUNDS;
    int32_t *sums = local(device, c->sums), *scales = local(device, c->scales), *shifts = local(device, c->shifts);
    for (uint32_t at = 0; at < c->pixels * NPU_LANES; at++) {
        int64_t value = rescale(sums[at], scales[at], shifts[at]) + c->zero_point;
        *(int8_t *)&sums[at] = (int8_t)(value < c->low ? c->low : value > c->high ? c->high : value);
    }
    return NPU_OK;
}

static int fetch(npu_span *program, void *words, size_t bytes)
{
    if (bytes > program->bytes) return 0;
    memcpy(words, program->start, bytes);
    program->start += bytes;
    program->bytes -= bytes;
    return 1;
}

int32_t npu_execute(npu_device *device, const npu_span *slots)
{
    static const uint8_t operand_bytes[] = {
        [NPU_LOAD] = sizeof(transfer),     [NPU_STORE] = sizeof(transfer), [NPU_FILL] = sizeof(fill),
        [NPU_CONVOLVE] = sizeof(convolve), [NPU_ADD] = sizeof(add),        [NPU_CLAMP] = sizeof(clamp),
        [NPU_REQUANTIZE] = sizeof(requantize), [NPU_MOVE] = sizeof(transfer),
    };
    npu_span program = slots[0];
    int32_t status = NPU_OK;
    while (!status) {
        uint32_t opcode;
        union { transfer transfer; fill fill; convolve convolve; add add; clamp clamp; requantize requantize; } c;
        if (!fetch(&program, &opcode, sizeof opcode)) return NPU_OUT_OF_BOUNDS;
        if (opcode >= sizeof operand_bytes) return NPU_BAD_COMMAND;
        if (!fetch(&program, &c, operand_bytes[opcode])) return NPU_OUT_OF_BOUNDS;
        device->commands++;
        switch (opcode) {
        case NPU_LOAD:
        case NPU_STORE:
        case NPU_MOVE: status = run_transfer(device, &c.transfer, slots, opcode); break;
        case NPU_FILL: status = run_fill(device, &c.fill); break;
        case NPU_CONVOLVE: status = run_convolve(device, &c.convolve); break;
        case NPU_ADD: status = run_add(device, &c.add); break;
        case NPU_CLAMP: status = run_clamp(device, &c.clamp); break;
        case NPU_REQUANTIZE: status = run_requantize(device, &c.requantize); break;
        default: return NPU_OK;
        }
    }
    return status;
}
