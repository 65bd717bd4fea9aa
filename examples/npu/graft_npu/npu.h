/* The driver of a simulated accelerator. It is C99, and keeps all its state in what the caller provides. */
#ifndef NPU_H
#define NPU_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NPU_LOCAL_BYTES 65536 /* All arithmetic reads and writes this memory. */
#define NPU_LANES 32          /* Output channels that are computed at once. */
#define NPU_ALIGNMENT 16
#define NPU_INSTANCES 16
#define NPU_ALLOCATIONS 64
#define NPU_QUEUE_LENGTH 32
#define NPU_SLOTS 8 /* Buffers that one program can name, itself included. */
#define NPU_COMMAND_WORDS 15 /* The longest command, and the NPU_END after it. */

enum npu_status {
    NPU_OK,
    NPU_OUT_OF_MEMORY,
    NPU_BAD_HANDLE,
    NPU_OUT_OF_BOUNDS,
    NPU_BAD_COMMAND,
    NPU_WRONG_STATE,
    NPU_NO_SUCH_INSTANCE
};

/* A program is 32-bit words. A command is its opcode and then its operands, in the order of their struct in core.c. */
enum npu_opcode { NPU_END, NPU_LOAD, NPU_STORE, NPU_FILL, NPU_CONVOLVE, NPU_ADD, NPU_CLAMP, NPU_REQUANTIZE, NPU_MOVE };

/* `base` comes from npu_allocate. It is not an address: reading through it faults. */
typedef struct { void *base; size_t offset; } npu_buffer;

/* Only the driver should touch the fields of these types, apart from the counters. */
typedef struct { uint8_t *start; size_t bytes; } npu_span;

typedef struct {
    int is_program; /* Otherwise it copies slot 1 to slot 0. */
    npu_span slots[NPU_SLOTS];
    uint32_t command[NPU_COMMAND_WORDS]; /* The program, if slot 0 is null. */
} npu_job;

typedef struct {
    uint64_t commands, multiplications; /* Counted since npu_init. */
    int32_t index;
    int state, queued;
    npu_span memory, allocations[NPU_ALLOCATIONS];
    npu_job queue[NPU_QUEUE_LENGTH];
    uint32_t local[NPU_LOCAL_BYTES / 4];
} npu_device;

/* Set up an instance whose main memory is `memory`. Its handle is `device`. */
int32_t npu_init(npu_device *device, int32_t index, void *memory, size_t bytes);

/* The same on the heap. A program that calls neither of these two links no malloc. */
int32_t npu_create(int32_t index, void **handle);
int32_t npu_destroy(void *handle);

int32_t npu_allocate(size_t bytes, void **buffer, void *handle);
int32_t npu_free(void *buffer, void *handle);

/* These five only join the queue, which runs in order: at npu_wait, or when it is full. A failure empties it. */
int32_t npu_copy_in(void *to, size_t to_offset, const void *from, size_t bytes, void *handle);
int32_t npu_copy_out(void *to, void *from, size_t from_offset, size_t bytes, void *handle);
int32_t npu_copy(void *to, size_t to_offset, void *from, size_t from_offset, size_t bytes, void *handle);
int32_t npu_submit(const npu_buffer *slots, size_t count, void *handle); /* Slot 0 holds the program. */
/* A program of one command, whose words are copied now. `buffer` is its slot 1, unless `base` is null. */
int32_t npu_issue(const uint32_t command[NPU_COMMAND_WORDS], npu_buffer buffer, void *handle);
int32_t npu_wait(void *handle);

/* A program is accepted only while the device is active (powered) and open (claimed by one caller). */
int32_t npu_activate(void *handle);
int32_t npu_deactivate(void *handle);
int32_t npu_open(void *handle);
int32_t npu_close(void *handle);

/* The simulated hardware, which the driver calls. */
int32_t npu_execute(npu_device *device, const npu_span *slots);

#ifdef __cplusplus
}
#endif

#endif
