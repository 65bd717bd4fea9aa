/* Runs a streaming model on each frame of a file, with no operating system. What the model remembers from frame to
   frame lies in the pool `carried`. The Makefile takes FRAME_BYTES from the model's header. */
#include <stdio.h>
#include <stdlib.h>

#include "wake.h"

#define ALIGNED(bytes) __attribute__((aligned(bytes)))

enum { THRESHOLD = 230, BAR = 32 };

static int8_t frame[FRAME_BYTES] ALIGNED(16);
static uint8_t probability[1] ALIGNED(16);
static uint8_t workspace[WAKE_POOL_WORKSPACE_BYTES] ALIGNED(WAKE_POOL_WORKSPACE_ALIGNMENT);
static uint8_t carried[WAKE_POOL_CARRIED_BYTES] ALIGNED(WAKE_POOL_CARRIED_ALIGNMENT);

static void check(const char *step, int32_t status)
{
    if (status == 0) return;
    printf("%s failed: %s\n", step, wake_error(status));
    exit(EXIT_FAILURE);
}

int main(void)
{
    const wake_pools pools = {.workspace = workspace, .carried = carried};
    const wake_inputs inputs = {frame};
    const wake_outputs outputs = {probability};
    FILE *microphone = fopen(FRAMES, "rb");

    if (!microphone) {
        printf("cannot open %s\n", FRAMES);
        return EXIT_FAILURE;
    }
    check("wake_init", wake_init(&pools, NULL));
    for (int count = 0; fread(frame, sizeof frame, 1, microphone); count++) {
        check("wake_run", wake_run(&inputs, &outputs, &pools, NULL));
        printf("frame %2d: %3d |", count, probability[0]);
        for (int n = 0; n < BAR; n++) putchar(n * 256 < probability[0] * BAR ? '#' : ' ');
        puts(probability[0] >= THRESHOLD ? "| wake" : "|");
    }
    printf("%u bytes of workspace, and %u carried\n", (unsigned)sizeof workspace, (unsigned)sizeof carried);
    check("wake_deinit", wake_deinit(&pools, NULL));
    return fclose(microphone);
}
