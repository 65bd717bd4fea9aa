/* Counts the ticks and the stack of one function on a microcontroller. Link with -Wl,--wrap=MEASURED. */
#include <stdint.h>
#include <stdio.h>

#define JOIN(prefix, name) prefix##name
#define NAMED(prefix, name) JOIN(prefix, name)

enum { painted_words = 16384, paint = 0x5AC3A53C, longest = 0xFFFFFF, has_wrapped = 1 << 16 };

#ifdef __riscv
static uint32_t start_timer(void)
{
    uint32_t retired;
    __asm volatile(".option push\n .option arch, +zicsr\n csrr %0, minstret\n .option pop" : "=r"(retired)::"memory");
    return retired;
}

static long ticks_since(uint32_t start) { return (long)(start_timer() - start); }
#else
static volatile struct { uint32_t control, reload, current; } *const timer = (void *)0xE000E010;

static uint32_t start_timer(void)
{
    timer->reload = longest;
    timer->current = 0;
    timer->control = 5; /* On, at the processor's clock, with no interrupt. */
    while (timer->current == 0) {}
    (void)timer->control;
    return timer->current;
}

static long ticks_since(uint32_t start)
{
    const uint32_t ticks = start - timer->current;
    return timer->control & has_wrapped ? -1 : (long)ticks;
}
#endif

int32_t NAMED(__real_, MEASURED)(void *, void *, void *, void *);

int32_t NAMED(__wrap_, MEASURED)(void *a, void *b, void *c, void *d)
{
    volatile uint32_t *top;
#ifdef __riscv
    __asm volatile("mv %0, sp" : "=r"(top));
#else
    __asm volatile("mov %0, sp" : "=r"(top));
#endif
    for (int word = 1; word <= painted_words; word++) top[-word] = paint;

    uint32_t start = start_timer();
    int32_t status = NAMED(__real_, MEASURED)(a, b, c, d);
    long ticks = ticks_since(start);

    int used = painted_words;
    while (used > 0 && top[-used] == paint) used--;
    printf("measured: ticks %ld stack %d\n", ticks, 4 * used);
    return status;
}
