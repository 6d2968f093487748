#include "os/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "os/system.h"

// A model's jobs come microseconds apart, and waking a thread takes longer than that, so workers spin before sleeping.
enum { SPINS_BEFORE_YIELD = 2000, SPINS_BEFORE_SLEEP = SPINS_BEFORE_YIELD + 500 };

// The unclaimed tasks are a count, or a bit for each if there are no more of them than threads. A thread then takes the
// one with its own number if it can, and finds in its cache what it left there for that.
enum { MAX_BITS = 62 };
static const int64_t AS_BITS = (int64_t)1 << MAX_BITS;

typedef struct {
    Pool *pool;
    pthread_t thread;
    int index;
} Worker;

struct Pool {
    int threads;
    Worker *workers;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_int sleepers;
    atomic_bool closing;
    // A worker reads the job only after claiming a task, and the job cannot change until that task is finished.
    Task task;
    void *context;
    int64_t task_count;
    _Atomic int64_t unclaimed, unfinished;
};

static void relax(int spins) {
    if (spins >= SPINS_BEFORE_YIELD) sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

static void run_tasks(Pool *pool, int worker) {
    for (int64_t left = pool->unclaimed; left > 0;) {
        int own = left & AS_BITS && worker < MAX_BITS && left >> worker & 1 ? worker : __builtin_ctzll(left);
        int64_t rest = left & AS_BITS ? left & ~((int64_t)1 << own) : left - 1;
        if (!atomic_compare_exchange_weak(&pool->unclaimed, &left, rest == AS_BITS ? 0 : rest)) continue;
        pool->task(pool->context, left & AS_BITS ? own : pool->task_count - left, worker);
        pool->unfinished--;
        left = pool->unclaimed;
    }
}

static void wait_for_job(Pool *pool) {
    for (int spins = 0; spins < SPINS_BEFORE_SLEEP; spins++) {
        if (pool->unclaimed || pool->closing) return;
        relax(spins);
    }
    pthread_mutex_lock(&pool->lock);
    pool->sleepers++;
    while (!pool->unclaimed && !pool->closing) pthread_cond_wait(&pool->wake, &pool->lock);
    pool->sleepers--;
    pthread_mutex_unlock(&pool->lock);
}

static void wake_workers(Pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

static void *work(void *argument) {
    Worker *worker = argument;
    while (!worker->pool->closing) {
        wait_for_job(worker->pool);
        run_tasks(worker->pool, worker->index);
    }
    return NULL;
}

Pool *pool_new(int threads) {
    if (threads <= 0) threads = system_cores();
    Pool *pool = NEW(Pool, 1);
    pool->workers = NEW(Worker, threads);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    // If the system refuses a thread, fewer do the same work with the same result.
    for (pool->threads = 1; pool->threads < threads; pool->threads++) {
        Worker *worker = &pool->workers[pool->threads];
        *worker = (Worker){.pool = pool, .index = pool->threads};
        if (pthread_create(&worker->thread, NULL, work, worker)) break;
    }
    return pool;
}

void pool_free(Pool *pool) {
    if (!pool) return;
    pool->closing = true;
    wake_workers(pool);
    for (int i = 1; i < pool->threads; i++) pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    free(pool->workers);
    free(pool);
}

int pool_threads(const Pool *pool) { return pool->threads; }

void pool_run(Pool *pool, int64_t task_count, Task task, void *context) {
    if (task_count <= 1 || pool->threads == 1) {
        for (int64_t i = 0; i < task_count; i++) task(context, i, 0);
        return;
    }
    pool->task = task;
    pool->context = context;
    pool->task_count = task_count;
    pool->unfinished = task_count;
    pool->unclaimed =
        task_count <= MIN(pool->threads, MAX_BITS) ? AS_BITS | (((int64_t)1 << task_count) - 1) : task_count;
    if (pool->sleepers) wake_workers(pool);
    run_tasks(pool, 0);
    for (int spins = 0; pool->unfinished; spins += spins < SPINS_BEFORE_YIELD) relax(spins);
}
