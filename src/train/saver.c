// Starts and joins the thread that writes a checkpoint, and passes its error back.
#include "train/saver.h"

#include "os/memory_info.h"
#include "os/progress.h"

static void *save(void *argument) {
    Saver *saver = argument;
    if (!run_folder_save(saver->folder, &saver->snapshot)) saver->error = format_string("%s", error_message());
    snapshot_free(&saver->snapshot);
    saver->is_done = true;
    return NULL;
}

// It is decided once, so that the note is given once.
static bool copy_fits(Saver *saver, const Snapshot *snapshot) {
    if (saver->copy == COPY_UNDECIDED) {
        bool fits = snapshot_bytes(snapshot) <= memory_now().available / 2;
        if (!fits) note("Memory is short for a copy of the model, so training waits for each save");
        saver->copy = fits ? COPY_FITS : COPY_TOO_LARGE;
    }
    return saver->copy == COPY_FITS;
}

bool saver_start(Saver *saver, Snapshot snapshot, bool in_background) {
    if (!saver_finish(saver)) {
        snapshot_free(&snapshot);
        return false;
    }
    in_background = in_background && saver->folder->writes && copy_fits(saver, &snapshot);
    if (in_background && !snapshot_copy(&snapshot)) {
        snapshot_free(&snapshot);
        return false;
    }
    saver->snapshot = snapshot;
    saver->is_done = false;
    if (in_background) saver->has_thread = pthread_create(&saver->thread, NULL, save, saver) == 0;
    if (saver->has_thread) return true;
    save(saver);
    return saver_finish(saver);
}

static void join(Saver *saver) {
    if (saver->has_thread) pthread_join(saver->thread, NULL);
    saver->has_thread = false;
}

bool saver_finish(Saver *saver) {
    join(saver);
    if (!saver->error) return true;
    AUTO_FREE char *error = saver->error;
    saver->error = NULL;
    return fail("%s", error);
}

bool saver_check(Saver *saver) { return !saver->is_done || saver_finish(saver); }

void saver_close(Saver *saver) {
    join(saver);
    if (saver->error) note("The last save failed too: %s", saver->error);
    free(saver->error);
    saver->error = NULL;
}
