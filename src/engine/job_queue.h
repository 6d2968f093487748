// The jobs that wait for a place in the batch, in the order that they came. Start from {0}.
#pragma once

#include "engine/job.h"

typedef struct {
    ARRAY(Job *) slots;
    size_t head; // the first job's slot. The slots before it are free
} JobQueue;
void job_queue_free(JobQueue *queue); // not the jobs

static inline int64_t job_queue_size(const JobQueue *queue) { return (int64_t)(queue->slots.count - queue->head); }
static inline Job *job_queue_at(const JobQueue *queue, int64_t index) {
    return queue->slots.items[queue->head + index];
}

void job_queue_push_back(JobQueue *queue, Job *job);
void job_queue_push_front(JobQueue *queue, Job *job);
Job *job_queue_take(JobQueue *queue, int64_t index);    // removes it, in a time that grows with `index`
void job_queue_remove(JobQueue *queue, const Job *job); // if it is there
