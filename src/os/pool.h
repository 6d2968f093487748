// A pool of threads that run the numbered tasks of one job at a time.
#pragma once

#include <stdint.h>

typedef struct Pool Pool;
// `worker` is below pool_threads(), and no two running tasks share it, so it can pick scratch memory.
typedef void (*Task)(void *context, int64_t task, int worker);

Pool *pool_new(int threads); // 0 for one per core; the calling thread counts as one
void pool_free(Pool *pool);
int pool_threads(const Pool *pool);
void pool_run(Pool *pool, int64_t task_count, Task task, void *context); // returns when all are done
