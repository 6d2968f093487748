#include "os/progress.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "os/system.h"

static const double REDRAW_SECONDS = 0.1, PLAIN_LINE_SECONDS = 10;

static atomic_bool line_is_open; // guarded by standard error's lock, which ThreadSanitizer cannot see

static void erase_open_line(void) {
    if (line_is_open) fputs("\r\033[K", stderr);
    line_is_open = false;
}

Figure figure_of(double value) {
    Figure figure;
    snprintf(figure.text, sizeof figure.text, value < 100 ? "%.3g" : "%.0f", value);
    return figure;
}

void note(const char *format, ...) {
    char *message;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (size < 0) return;
    AUTO(text_free) Text line = {0};
    text_add_printable(&line, slice_of(message), "\n\t"); // it may quote a file, a schema or a client
    free(message);
    text_add(&line, "\n");

    flockfile(stderr);
    erase_open_line();
    fputs(line.items, stderr);
    funlockfile(stderr);
}

struct LateNote {
    pthread_t thread;
    sem_t cancelled;
    struct timespec due;
    const char *text;
};

static void *note_when_due(void *argument) {
    LateNote *late = argument;
    while (sem_timedwait(&late->cancelled, &late->due) != 0) {
        if (errno == EINTR) continue;
        note("%s", late->text);
        break;
    }
    return NULL;
}

LateNote *late_note_start(int seconds, const char *text) {
    LateNote *late = NEW(LateNote, 1);
    late->text = text;
    clock_gettime(CLOCK_REALTIME, &late->due);
    late->due.tv_sec += seconds;
    sem_init(&late->cancelled, 0, 0);
    if (pthread_create(&late->thread, NULL, note_when_due, late) == 0) return late;
    free(late);
    return NULL;
}

void late_note_cancel(LateNote *late) {
    if (!late) return;
    sem_post(&late->cancelled);
    pthread_join(late->thread, NULL);
    sem_destroy(&late->cancelled);
    free(late);
}

Progress progress_start(int64_t first, int64_t total) {
    return (Progress){.first = first, .total = total, .started = seconds_now()};
}

static void format_duration(char *out, size_t size, double seconds) {
    long whole = (long)(seconds + 0.5);
    if (whole >= 3600)
        snprintf(out, size, " | %ldh%02ldm left", whole / 3600, whole / 60 % 60);
    else
        snprintf(out, size, " | %ldm%02lds left", whole / 60, whole % 60);
}

void progress_show(Progress *progress, int64_t done, const char *format, ...) {
    bool terminal = isatty(STDERR_FILENO), last = done == progress->total;
    double now = seconds_now();
    if (!last && progress->shown > 0 && now - progress->shown < (terminal ? REDRAW_SECONDS : PLAIN_LINE_SECONDS))
        return;
    progress->shown = now;

    char line[256], left[64] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (done > progress->first && done < progress->total) {
        double seconds_each = (now - progress->started) / (double)(done - progress->first);
        format_duration(left, sizeof left, seconds_each * (double)(progress->total - done));
    }
    if (!terminal || last) {
        note("%s%s", line, left);
        return;
    }
    char whole[sizeof line + sizeof left];
    snprintf(whole, sizeof whole, "%s%s", line, left);
    struct winsize window = {0}; // a line that wraps cannot be redrawn
    int width = !ioctl(STDERR_FILENO, TIOCGWINSZ, &window) && window.ws_col ? window.ws_col - 1 : 79;
    flockfile(stderr);
    fprintf(stderr, "\r%.*s\033[K", width, whole);
    line_is_open = true;
    funlockfile(stderr);
}
