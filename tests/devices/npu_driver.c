/* Uses the NPU's driver directly. The argument names one scenario, and a broken expectation prints its line. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "npu.h"

#define EXPECT(condition) do { if (!(condition)) { printf("line %d\n", __LINE__); exit(1); } } while (0)

static npu_device first, second;
static uint8_t memory[2][4096];

static void *allocate(npu_device *device, size_t bytes)
{
    void *buffer;
    EXPECT(npu_allocate(bytes, &buffer, device) == NPU_OK);
    return buffer;
}

/* The status of a program that has a buffer of 64 bytes in slot 1. */
static int32_t run(const uint32_t *words, size_t bytes)
{
    const npu_buffer slots[] = {{allocate(&first, bytes), 0}, {allocate(&first, 64), 0}};
    EXPECT(!npu_copy_in(slots[0].base, 0, words, bytes, &first) && !npu_activate(&first) && !npu_open(&first));
    EXPECT(!npu_submit(slots, 2, &first) && !npu_close(&first));
    int32_t status = npu_wait(&first);
    EXPECT(!npu_deactivate(&first) && !npu_free(slots[0].base, &first) && !npu_free(slots[1].base, &first));
    return status;
}
#define RUN(...) run((const uint32_t[]){__VA_ARGS__}, sizeof(const uint32_t[]){__VA_ARGS__})

static void queue(void)
{
    char back[NPU_QUEUE_LENGTH][4] = {{0}};
    void *buffer = allocate(&first, 8);
    EXPECT(!npu_copy_in(buffer, 0, "abc", 4, &first) && !npu_copy(buffer, 4, buffer, 0, 4, &first));
    EXPECT(!npu_copy_out(back[0], buffer, 4, 4, &first) && back[0][0] == 0);
    for (int at = 1; at < NPU_QUEUE_LENGTH; at++) EXPECT(!npu_copy_out(back[at], buffer, 4, 4, &first));
    EXPECT(!strcmp(back[0], "abc") && back[NPU_QUEUE_LENGTH - 1][0] == 0);
    EXPECT(!npu_wait(&first) && !strcmp(back[NPU_QUEUE_LENGTH - 1], "abc"));
}

static void handles(void)
{
    void *ours = allocate(&first, 64), *theirs = allocate(&second, 64);
    EXPECT(npu_copy_in(theirs, 0, "a", 1, &first) == NPU_BAD_HANDLE);
    EXPECT(npu_copy_in((void *)((uintptr_t)ours + 16), 0, "a", 1, &first) == NPU_BAD_HANDLE);
    EXPECT(npu_copy_in(ours, 63, "a", 2, &first) == NPU_OUT_OF_BOUNDS);
    EXPECT(npu_copy_in(ours, SIZE_MAX, "a", 2, &first) == NPU_OUT_OF_BOUNDS);
    EXPECT(npu_free(ours, &first) == NPU_OK);
    EXPECT(npu_free(ours, &first) == NPU_BAD_HANDLE);
    EXPECT(npu_init(&first, NPU_INSTANCES, memory[0], 1) == NPU_NO_SUCH_INSTANCE);
}

static void allocation(void)
{
    void *buffer, *low = allocate(&first, 1001), *high = allocate(&first, 3088);
    EXPECT(npu_allocate(1, &buffer, &first) == NPU_OUT_OF_MEMORY);
    EXPECT(!npu_free(low, &first) && npu_allocate(1009, &buffer, &first) == NPU_OUT_OF_MEMORY);
    EXPECT(!npu_free(allocate(&first, 1008), &first) && !npu_free(high, &first));
    EXPECT(npu_allocate(SIZE_MAX, &buffer, &first) == NPU_OUT_OF_MEMORY);
    for (int at = 0; at < NPU_ALLOCATIONS; at++) allocate(&first, 1);
    EXPECT(npu_allocate(1, &buffer, &first) == NPU_OUT_OF_MEMORY);
}

static void states(void)
{
    const npu_buffer program = {allocate(&first, 4), 0};
    EXPECT(npu_open(&first) == NPU_WRONG_STATE && npu_activate(&first) == NPU_OK);
    EXPECT(npu_submit(&program, 1, &first) == NPU_WRONG_STATE && npu_open(&first) == NPU_OK);
    EXPECT(npu_deactivate(&first) == NPU_WRONG_STATE);
}

static void commands(void)
{
    EXPECT(RUN(NPU_LOAD, 1, 0, 0, 4, 1, 1, 16, 0, 0, 4, 0, 0, 4, NPU_END) == NPU_OK);
    EXPECT(RUN(NPU_LOAD, 1, 0, 0, 4, 1, 1, 17, 0, 0, 4, 0, 0, 4, NPU_END) == NPU_OUT_OF_BOUNDS);
    EXPECT(RUN(NPU_STORE, 2, 0, 0, 4, 1, 1, 1, 0, 0, 4, 0, 0, 4, NPU_END) == NPU_OUT_OF_BOUNDS);
    EXPECT(RUN(NPU_LOAD, 1, 0, NPU_LOCAL_BYTES - 3, 4, 1, 1, 1, 0, 0, 4, 0, 0, 4, NPU_END) == NPU_OUT_OF_BOUNDS);
    EXPECT(RUN(NPU_CONVOLVE, 0, 0, 0, 0, 1, 1, 513, 1, 1, 1, 1, 0, NPU_END) == NPU_OUT_OF_BOUNDS);
    EXPECT(RUN(NPU_ADD, 0, 0, 0, 513, NPU_END) == NPU_OUT_OF_BOUNDS);
    EXPECT(RUN(NPU_FILL, 0, 4, 0) == NPU_OUT_OF_BOUNDS);
    EXPECT(RUN(99) == NPU_BAD_COMMAND);
}

/* No program may write outside its slots, which lie at the start of the memory. */
static void noise(void)
{
    static const uint32_t likely[] = {0, 0, 1, 1, 1, 1, 2, 4, 4, 4, 16, 511, 4096, 65532, 65536, 1u << 31, UINT32_MAX};
    int accepted = 0;
    srand(1);
    for (int trial = 0; trial < 50000; trial++) {
        uint32_t words[16] = {1 + (uint32_t)rand() % NPU_REQUANTIZE};
        for (int at = 1; at < 14; at++) words[at] = likely[(size_t)rand() % (sizeof likely / sizeof *likely)];
        if (words[0] <= NPU_STORE) words[7] %= 8, words[6] %= 8, words[5] %= 8;
        accepted += run(words, sizeof words) == NPU_OK;
    }
    EXPECT(accepted > 100);
    for (size_t at = 128; at < sizeof memory; at++) EXPECT(((uint8_t *)memory)[at] == 0);
}

static void dereference(void) { printf("read %d\n", *(volatile char *)allocate(&first, 64)); }

int main(int count, char **arguments)
{
    static const struct { const char *name; void (*play)(void); } scenarios[] = {
        {"queue", queue},       {"handles", handles}, {"allocation", allocation},   {"states", states},
        {"commands", commands}, {"noise", noise},     {"dereference", dereference},
    };
    EXPECT(!npu_init(&first, 0, memory[0], sizeof memory[0]) && !npu_init(&second, 1, memory[1], sizeof memory[1]));
    for (size_t at = 0; at < sizeof scenarios / sizeof *scenarios; at++)
        if (count == 2 && !strcmp(arguments[1], scenarios[at].name)) {
            scenarios[at].play();
            puts("done");
        }
    return 0;
}
