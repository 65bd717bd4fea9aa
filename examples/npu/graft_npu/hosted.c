/* Instances on the heap, for callers that have no handle of their own: the JIT, and a library's example program. */
#include <stdlib.h>

#include "npu.h"

/* An operating system provides only the pages that are used. */
#ifndef NPU_MEMORY_BYTES
#define NPU_MEMORY_BYTES ((size_t)1 << (sizeof(void *) > 4 ? 30 : 22))
#endif

int32_t npu_create(int32_t index, void **handle)
{
    npu_device *device = malloc(sizeof *device + NPU_MEMORY_BYTES);
    int32_t status = device ? npu_init(device, index, device + 1, NPU_MEMORY_BYTES) : NPU_OUT_OF_MEMORY;
    if (status) free(device);
    else *handle = device;
    return status;
}

int32_t npu_destroy(void *handle)
{
    free(handle);
    return NPU_OK;
}
