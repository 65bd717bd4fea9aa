/* The hooks that Graft calls: memory behind handles, a queue, and the power and ownership states. */
#include <string.h>

#include "npu.h"

enum { ASLEEP, ACTIVE, OPEN };

/* Handles lie in the top 256 MiB of the address space, which is the kernel's on Linux and unmapped on a Cortex-M.
 * They differ from one instance to the next, and stand far apart so that adding an offset gives no other handle. */
static void *handle_of(const npu_device *device, int allocation)
{
    uintptr_t number = (uintptr_t)(device->index * NPU_ALLOCATIONS + allocation);
    return (void *)(UINTPTR_MAX << 28 | number << 18);
}

static npu_span *allocation_of(npu_device *device, void *buffer)
{
    int allocation = (int)(((uintptr_t)buffer >> 18) % NPU_ALLOCATIONS);
    npu_span *found = &device->allocations[allocation];
    return buffer == handle_of(device, allocation) && found->start ? found : NULL;
}

/* What lies from `offset` to the end of a buffer, which must be at least `bytes`. */
static int32_t resolve(npu_device *device, void *buffer, size_t offset, size_t bytes, npu_span *span)
{
    const npu_span *whole = allocation_of(device, buffer);
    if (!whole) return NPU_BAD_HANDLE;
    if (offset > whole->bytes || bytes > whole->bytes - offset) return NPU_OUT_OF_BOUNDS;
    span->start = whole->start + offset;
    span->bytes = whole->bytes - offset;
    return NPU_OK;
}

int32_t npu_init(npu_device *device, int32_t index, void *memory, size_t bytes)
{
    if (index < 0 || index >= NPU_INSTANCES) return NPU_NO_SUCH_INSTANCE;
    memset(device, 0, sizeof *device);
    device->index = index;
    device->memory.start = memory;
    device->memory.bytes = bytes;
    return NPU_OK;
}

/* First fit. */
int32_t npu_allocate(size_t bytes, void **buffer, void *handle)
{
    npu_device *device = handle;
    size_t offset = 0, size = bytes ? bytes : 1;
    int vacant = 0, has_moved = 1;
    while (vacant < NPU_ALLOCATIONS && device->allocations[vacant].start) vacant++;
    if (vacant == NPU_ALLOCATIONS) return NPU_OUT_OF_MEMORY;
    while (has_moved) {
        if (offset > device->memory.bytes || size > device->memory.bytes - offset) return NPU_OUT_OF_MEMORY;
        has_moved = 0;
        for (int at = 0; at < NPU_ALLOCATIONS && !has_moved; at++) {
            npu_span taken = device->allocations[at];
            size_t start = taken.start ? (size_t)(taken.start - device->memory.start) : 0, end = start + taken.bytes;
            has_moved = start < offset + size && offset < end;
            if (has_moved) offset = end + -end % NPU_ALIGNMENT;
        }
    }
    device->allocations[vacant].start = device->memory.start + offset;
    device->allocations[vacant].bytes = size;
    *buffer = handle_of(device, vacant);
    return NPU_OK;
}

int32_t npu_free(void *buffer, void *handle)
{
    npu_span *allocation = allocation_of(handle, buffer);
    if (!allocation) return NPU_BAD_HANDLE;
    allocation->start = NULL;
    allocation->bytes = 0;
    return npu_wait(handle); /* A job in the queue may still use it. */
}

int32_t npu_wait(void *handle)
{
    npu_device *device = handle;
    int32_t status = NPU_OK;
    for (int at = 0; at < device->queued && !status; at++) {
        npu_span *slots = device->queue[at].slots;
        if (!slots[0].start) slots[0] = (npu_span){(uint8_t *)device->queue[at].command, 4 * NPU_COMMAND_WORDS};
        if (device->queue[at].is_program) status = npu_execute(device, slots);
        else memmove(slots[0].start, slots[1].start, slots[1].bytes);
    }
    device->queued = 0;
    return status;
}

static int32_t enqueue(npu_device *device, const npu_job *job)
{
    int32_t status = device->queued == NPU_QUEUE_LENGTH ? npu_wait(device) : NPU_OK;
    if (!status) device->queue[device->queued++] = *job;
    return status;
}

static int32_t enqueue_copy(npu_device *device, void *to, const void *from, size_t bytes)
{
    npu_job job = {.slots = {{to, bytes}, {(uint8_t *)from, bytes}}};
    return bytes ? enqueue(device, &job) : NPU_OK;
}

int32_t npu_copy_in(void *to, size_t to_offset, const void *from, size_t bytes, void *handle)
{
    npu_span target;
    int32_t status = resolve(handle, to, to_offset, bytes, &target);
    return status ? status : enqueue_copy(handle, target.start, from, bytes);
}

int32_t npu_copy_out(void *to, void *from, size_t from_offset, size_t bytes, void *handle)
{
    npu_span source;
    int32_t status = resolve(handle, from, from_offset, bytes, &source);
    return status ? status : enqueue_copy(handle, to, source.start, bytes);
}

int32_t npu_copy(void *to, size_t to_offset, void *from, size_t from_offset, size_t bytes, void *handle)
{
    npu_span source;
    int32_t status = resolve(handle, from, from_offset, bytes, &source);
    return status ? status : npu_copy_in(to, to_offset, source.start, bytes, handle);
}

int32_t npu_submit(const npu_buffer *slots, size_t count, void *handle)
{
    npu_device *device = handle;
    npu_job job = {.is_program = 1};
    if (device->state != OPEN) return NPU_WRONG_STATE;
    if (count < 1 || count > NPU_SLOTS) return NPU_BAD_COMMAND;
    for (size_t at = 0; at < count; at++) {
        int32_t status = resolve(device, slots[at].base, slots[at].offset, 0, &job.slots[at]);
        if (status) return status;
    }
    return enqueue(device, &job);
}

int32_t npu_issue(const uint32_t command[NPU_COMMAND_WORDS], npu_buffer buffer, void *handle)
{
    npu_device *device = handle;
    npu_job job = {.is_program = 1};
    if (device->state != OPEN) return NPU_WRONG_STATE;
    memcpy(job.command, command, sizeof job.command);
    int32_t status = buffer.base ? resolve(device, buffer.base, buffer.offset, 0, &job.slots[1]) : NPU_OK;
    return status ? status : enqueue(device, &job);
}

static int32_t change_state(npu_device *device, int from, int to)
{
    if (device->state != from) return NPU_WRONG_STATE;
    device->state = to;
    return NPU_OK;
}

int32_t npu_activate(void *handle) { return change_state(handle, ASLEEP, ACTIVE); }
int32_t npu_open(void *handle) { return change_state(handle, ACTIVE, OPEN); }
int32_t npu_close(void *handle) { return change_state(handle, OPEN, ACTIVE); }

int32_t npu_deactivate(void *handle)
{
    int32_t status = change_state(handle, ACTIVE, ASLEEP);
    return status ? status : npu_wait(handle);
}
