/* Linked with --wrap between a library named `model` and its main.c. It moves every buffer between guard bytes, and
 * runs the model twice. INPUTS, OUTPUTS and POOLS each list a size and an alignment for each buffer. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(list) ((int)(sizeof list / sizeof *list / 2))

enum { guard_bytes = 1024, guard = 0xA5, poison = 0xFF };

static const size_t inputs[] = {INPUTS 0}, outputs[] = {OUTPUTS 0}, pools[] = {POOLS 0};

int32_t __real_model_init(void **pool_fields, void *devices);
int32_t __real_model_run(void **input_fields, void **output_fields, void **pool_fields, void *devices);

static void fail(const char *what, const char *role, int position)
{
    printf("%s %s %d\n", what, role, position);
    exit(EXIT_FAILURE);
}

/* Aligned as promised, and no better. */
static uint8_t *guarded(const size_t *buffer)
{
    const size_t size = buffer[0], alignment = buffer[1], whole = size + 2 * guard_bytes + 3 * alignment;
    uint8_t *memory = malloc(whole);
    if (!memory) fail("the board has no room for", "a buffer of size", (int)size);
    memset(memory, guard, whole);
    memory += guard_bytes + (2 * alignment - ((uintptr_t)memory + guard_bytes) % (2 * alignment)) + alignment;
    return memset(memory, poison, size);
}

static void check_guards(void *const *fields, const size_t *buffers, int count, const char *role)
{
    for (int at = 0; at < count; at++)
        for (int byte = 0; fields[at] && byte < guard_bytes; byte++) {
            const uint8_t *start = fields[at];
            if (start[buffers[2 * at] + byte] != guard) fail("it wrote past the end of", role, at);
            if (start[-1 - byte] != guard) fail("it wrote before the start of", role, at);
        }
}

int32_t __wrap_model_init(void **pool_fields, void *devices)
{
    for (int at = 0; at < COUNT(pools); at++)
        if (pool_fields[at]) pool_fields[at] = guarded(&pools[2 * at]);
    return __real_model_init(pool_fields, devices);
}

int32_t __wrap_model_run(void **input_fields, void **output_fields, void **pool_fields, void *devices)
{
    void *given[COUNT(inputs) + 1], *made[COUNT(outputs) + 1];
    for (int at = 0; at < COUNT(inputs); at++) given[at] = memcpy(guarded(&inputs[2 * at]), input_fields[at], inputs[2 * at]);
    for (int run = 0; run < 2; run++) {
        for (int at = 0; at < COUNT(outputs); at++) made[at] = guarded(&outputs[2 * at]);
        const int32_t status = __real_model_run(given, made, pool_fields, devices);
        if (status) return status;
        check_guards(made, outputs, COUNT(outputs), "output");
        check_guards(given, inputs, COUNT(inputs), "input");
        check_guards(pool_fields, pools, COUNT(pools), "pool");
        for (int at = 0; at < COUNT(inputs); at++)
            if (memcmp(given[at], input_fields[at], inputs[2 * at])) fail("it wrote to", "input", at);
        for (int at = 0; at < COUNT(outputs); at++) {
            if (run && memcmp(output_fields[at], made[at], outputs[2 * at])) fail("a second run changed", "output", at);
            memcpy(output_fields[at], made[at], outputs[2 * at]);
        }
    }
    return 0;
}
