// A short list of templates, each with a count of its users. One that nobody uses is dropped once the list is long.
#include "chat/template_cache.h"

#include <pthread.h>

enum { MAX_KEPT_TEMPLATES = 8 };

typedef struct {
    char *source;
    JinjaTemplate *template;
    int64_t users;
} CachedTemplate;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(CachedTemplate) cache;

static void drop_one_unused(void) {
    for (size_t i = 0; i < cache.count; i++) {
        if (cache.items[i].users > 0) continue;
        free(cache.items[i].source);
        jinja_free(cache.items[i].template);
        cache.count--;
        memmove(cache.items + i, cache.items + i + 1, (cache.count - i) * sizeof *cache.items);
        return;
    }
}

static const JinjaTemplate *find_or_parse(const char *source) {
    for (size_t i = 0; i < cache.count; i++) {
        if (strcmp(cache.items[i].source, source) != 0) continue;
        cache.items[i].users++;
        return cache.items[i].template;
    }
    JinjaTemplate *template = jinja_parse(slice_of(source));
    if (!template) return NULL;
    if (cache.count >= MAX_KEPT_TEMPLATES) drop_one_unused();
    PUSH(&cache, (CachedTemplate){.source = duplicate(source, strlen(source)), .template = template, .users = 1});
    return template;
}

const JinjaTemplate *template_acquire(const char *source) {
    pthread_mutex_lock(&lock);
    const JinjaTemplate *template = find_or_parse(source);
    pthread_mutex_unlock(&lock);
    return template;
}

void template_release(const JinjaTemplate *template) {
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < cache.count; i++)
        if (cache.items[i].template == template) cache.items[i].users--;
    pthread_mutex_unlock(&lock);
}
