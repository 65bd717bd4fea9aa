/* The least that a Cortex-M program needs: a vector table, any FPU switched on, and its data copied to RAM.
 * The C library's start-up does the rest, and sends files and the exit status to the debugger or to QEMU. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

extern char stack_top[], data_start[], data_end[], data_in_flash[], end[];
void _start(void);

void reset(void)
{
#ifdef __ARM_FP
    volatile uint32_t *coprocessor_access = (volatile uint32_t *)0xE000ED88;
    *coprocessor_access |= 0xFu << 20;
    __asm volatile("dsb\n isb" ::: "memory");
#endif
    memcpy(data_start, data_in_flash, (size_t)(data_end - data_start));
    _start();
}

/* The C library's own heap must lie below the stack, and a debugger may move the stack to another memory. */
void *_sbrk(ptrdiff_t bytes)
{
    enum { stack_bytes = 128 * 1024 };
    static char *top = end;
    if (bytes > stack_top - top - stack_bytes) return (void *)-1;
    top += bytes;
    return top - bytes;
}

static void fault(void)
{
    static const char message[] = "the processor faulted\n";
    write(STDERR_FILENO, message, sizeof message - 1);
    _exit(70);
}

__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};
