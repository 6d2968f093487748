// A double-ended queue in one growing array.
#include "engine/job_queue.h"

void job_queue_free(JobQueue *queue) { free(queue->slots.items); }

static void move_head_to(JobQueue *queue, size_t head) {
    size_t size = (size_t)job_queue_size(queue);
    RESERVE(&queue->slots, head + size);
    memmove(queue->slots.items + head, queue->slots.items + queue->head, size * sizeof(Job *));
    queue->head = head;
    queue->slots.count = head + size;
}

void job_queue_push_back(JobQueue *queue, Job *job) { PUSH(&queue->slots, job); }

void job_queue_push_front(JobQueue *queue, Job *job) {
    if (queue->head == 0) move_head_to(queue, 1);
    queue->head--;
    queue->slots.items[queue->head] = job;
}

Job *job_queue_take(JobQueue *queue, int64_t index) {
    Job **front = queue->slots.items + queue->head;
    Job *job = front[index];
    memmove(front + 1, front, index * sizeof(Job *));
    queue->head++;
    // The jobs move down only once half of the slots are free, so that takes constant time on average.
    if (queue->head > queue->slots.count / 2) move_head_to(queue, 0);
    return job;
}

void job_queue_remove(JobQueue *queue, const Job *job) {
    size_t kept_end = queue->head;
    for (size_t i = queue->head; i < queue->slots.count; i++) {
        if (queue->slots.items[i] == job) continue;
        queue->slots.items[kept_end] = queue->slots.items[i];
        kept_end++;
    }
    queue->slots.count = kept_end;
}
