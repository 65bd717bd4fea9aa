/* Counts the ticks and the stack of one function on a Cortex-M. Link with -Wl,--wrap=MEASURED. */
#include <stdint.h>
#include <stdio.h>

#define JOIN(prefix, name) prefix##name
#define NAMED(prefix, name) JOIN(prefix, name)

enum { painted_words = 16384, paint = 0x5AC3A53C, longest = 0xFFFFFF, has_wrapped = 1 << 16 };

int32_t NAMED(__real_, MEASURED)(void *, void *, void *, void *);

int32_t NAMED(__wrap_, MEASURED)(void *a, void *b, void *c, void *d)
{
    volatile struct { uint32_t control, reload, current; } *timer = (void *)0xE000E010;
    volatile uint32_t *top;
    __asm volatile("mov %0, sp" : "=r"(top));
    for (int word = 1; word <= painted_words; word++) top[-word] = paint;

    timer->reload = longest;
    timer->current = 0;
    timer->control = 5; /* On, at the processor's clock, with no interrupt. */
    while (timer->current == 0) {}
    (void)timer->control;
    uint32_t start = timer->current;
    int32_t status = NAMED(__real_, MEASURED)(a, b, c, d);
    uint32_t ticks = start - timer->current;

    int used = painted_words;
    while (used > 0 && top[-used] == paint) used--;
    printf("measured: ticks %ld stack %d\n", timer->control & has_wrapped ? -1L : (long)ticks, 4 * used);
    return status;
}
