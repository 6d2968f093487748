// This machine's peak of f32 multiply-adds and its read bandwidth, as JSON. cpu.py compiles it for the processor at
// hand. Usage: roofline THREADS
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#ifdef __AVX512F__
enum { VECTOR_BYTES = 64 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif
typedef float Floats __attribute__((vector_size(VECTOR_BYTES)));

enum { CHAINS = 12, ROUNDS = 1 << 24, TRIES = 5, MAX_THREADS = 1024, MAX_STREAMS = 8, BYTES_AHEAD = 2048 };
static const size_t TOTAL_BYTES = (size_t)1 << 30; // far more than any cache

typedef struct {
    pthread_t thread;
    const Floats *data;
    size_t count;
    int streams;
    volatile float result; // so that the work is not optimized away
} Share;

static void *multiply(void *argument) {
    Share *share = argument;
    Floats sums[CHAINS], factor = share->data[0], total = {0};
    for (int i = 0; i < CHAINS; i++) sums[i] = share->data[i];
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
    }
    for (int i = 0; i < CHAINS; i++) total += sums[i];
    share->result = total[0];
    return NULL;
}

static void *read_all(void *argument) {
    enum { STEP = 128 / VECTOR_BYTES };
    Share *share = argument;
    Floats sums[STEP] = {0};
    size_t length = share->count / share->streams / STEP * STEP;
    for (size_t at = 0; at < length; at += STEP) {
        for (const Floats *from = share->data + at; from < share->data + share->streams * length; from += length) {
#pragma GCC unroll 8
            for (int i = 0; i < STEP; i++) {
                if (i * VECTOR_BYTES % 64 == 0) __builtin_prefetch((const char *)(from + i) + BYTES_AHEAD);
                sums[i] += from[i];
            }
        }
    }
    for (int i = 0; i < STEP; i++) share->result += sums[i][0];
    return NULL;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// On a shared host the two differ, and a program that runs for seconds gets the mean.
typedef struct {
    double best, mean;
} Seconds;

static Seconds time_work(void *(*work)(void *), Share *shares, long threads) {
    Seconds found = {.best = 1e9};
    for (int attempt = 0; attempt < TRIES; attempt++) {
        double started = now();
        for (int i = 0; i < threads; i++)
            if (pthread_create(&shares[i].thread, NULL, work, &shares[i])) abort();
        for (int i = 0; i < threads; i++) pthread_join(shares[i].thread, NULL);
        double seconds = now() - started;
        if (seconds < found.best) found.best = seconds;
        found.mean += seconds / TRIES;
    }
    return found;
}

int main(int argc, char **argv) {
    static Share shares[MAX_THREADS];
    long threads = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    Floats *data = mmap(NULL, TOTAL_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (threads < 1 || threads > MAX_THREADS || data == MAP_FAILED) {
        fputs("usage: roofline THREADS, with 1 GB of memory free\n", stderr);
        return 2;
    }
    madvise(data, TOTAL_BYTES, MADV_HUGEPAGE);
    memset(data, 0x3E, TOTAL_BYTES); // each float is about 0.19
    size_t count = TOTAL_BYTES / VECTOR_BYTES / threads;
    double reading = 1e9;
    // A core may read several streams at once faster than it reads one.
    for (int streams = 1; streams <= MAX_STREAMS; streams *= 2) {
        for (int i = 0; i < threads; i++) shares[i] = (Share){.data = data + i * count, count, streams};
        double seconds = time_work(read_all, shares, threads).mean;
        if (seconds < reading) reading = seconds;
    }
    double flops = 2.0 * VECTOR_BYTES / sizeof(float) * CHAINS * ROUNDS * (double)threads;
    printf("{\"flops\": %.4g, \"bytes_per_second\": %.4g}\n", flops / time_work(multiply, shares, threads).best,
           (double)TOTAL_BYTES / reading);
    return 0;
}
