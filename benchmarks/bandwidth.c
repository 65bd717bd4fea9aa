/* bandwidth BYTES THREADS: the least seconds in which the threads read that many bytes, in huge pages. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef long long line __attribute__((vector_size(64)));

static volatile long long kept;

static double read_once(const line *data, size_t lines, int threads, int streams)
{
    double start = omp_get_wtime();
#pragma omp parallel num_threads(threads)
    {
        size_t length = lines / threads / streams;
        const line *own = data + omp_get_thread_num() * length * streams;
        line sum = {0};
        for (size_t at = 0; at < length; at++)
            for (int stream = 0; stream < streams; stream++) sum += own[stream * length + at];
        for (int lane = 0; lane < 8; lane++) kept += sum[lane];
    }
    return omp_get_wtime() - start;
}

int main(int argc, char **argv)
{
    size_t huge = 1 << 21, bytes = strtoull(argv[argc - 2], NULL, 10), whole = (bytes / huge + 1) * huge;
    line *data = aligned_alloc(huge, whole);
    madvise(data, whole, MADV_HUGEPAGE);
    memset(data, 1, whole);
    double least = 1e9;
    for (int round = 0; round < 60; round++) {
        double seconds = read_once(data, bytes / sizeof(line), atoi(argv[argc - 1]), 1 << round % 4);
        least = seconds < least ? seconds : least;
    }
    printf("%g\n", least);
}
