/* Runs cameras.mlir on two NPUs, with no operating system. The model and the NPUs use only the memory below. */
#include <stdio.h>
#include <stdlib.h>

#include "cameras.h"
#include "npu.h"

#define ALIGNED(bytes) __attribute__((aligned(bytes)))

enum { CAMERAS = 2, HEIGHT = 16, WIDTH = 32 };

static int8_t pictures[CAMERAS][HEIGHT][WIDTH] ALIGNED(CAMERAS_INPUT_LEFT_ALIGNMENT);
static int8_t edges[CAMERAS][HEIGHT - 2][WIDTH - 2] ALIGNED(CAMERAS_OUTPUT_LEFT_EDGES_ALIGNMENT);
static uint8_t workspace[CAMERAS_POOL_WORKSPACE_BYTES] ALIGNED(CAMERAS_POOL_WORKSPACE_ALIGNMENT);
static uint8_t state[CAMERAS_POOL_STATE_BYTES] ALIGNED(CAMERAS_POOL_STATE_ALIGNMENT);

static npu_device npus[CAMERAS];
static uint8_t npu_memory[CAMERAS][16 * 1024];

static void check(const char *step, int32_t status)
{
    if (status == 0) return;
    printf("%s failed with status %ld: %s\n", step, (long)status,
           cameras_error(status) ? cameras_error(status) : "see npu.h");
    exit(EXIT_FAILURE);
}

/* The left camera sees a bright box, and the right one a diamond. */
static void take_pictures(void)
{
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) {
            int across = abs(2 * x + 1 - WIDTH), down = abs(2 * y + 1 - HEIGHT);
            pictures[0][y][x] = across < 20 && down < 10 ? 60 : -60;
            pictures[1][y][x] = across + 2 * down < 26 ? 60 : -60;
        }
}

int main(void)
{
    /* The pools on the NPUs stay NULL, so cameras_init allocates them there. */
    const cameras_pools pools = {.workspace = workspace, .state = state};
    const cameras_devices devices = {.npu_0 = &npus[0], .npu_1 = &npus[1]};
    const cameras_inputs inputs = {.left = pictures[0][0], .right = pictures[1][0]};
    const cameras_outputs outputs = {.left_edges = edges[0][0], .right_edges = edges[1][0]};

    for (int n = 0; n < CAMERAS; n++) check("npu_init", npu_init(&npus[n], n, npu_memory[n], sizeof npu_memory[n]));
    check("cameras_init", cameras_init(&pools, &devices));
    take_pictures();
    check("cameras_run", cameras_run(&inputs, &outputs, &pools, &devices));
    check("cameras_deinit", cameras_deinit(&pools, &devices));

    for (int y = 0; y < HEIGHT - 2; y++) {
        for (int n = 0; n < CAMERAS; n++) {
            putchar('|');
            for (int x = 0; x < WIDTH - 2; x++) putchar(" .+#"[edges[n][y][x] / 32]);
        }
        puts("|");
    }
    for (int n = 0; n < CAMERAS; n++)
        printf("npu:%d ran %lu commands, with %lu multiplications\n", n, (unsigned long)npus[n].commands,
               (unsigned long)npus[n].multiplications);
    return 0;
}
