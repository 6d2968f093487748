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
static bool has_room(Saver *saver) {
    if (saver->room == ROOM_UNKNOWN) {
        saver->room = snapshot_bytes(&saver->snapshot) <= memory_now().available / 2 ? ROOM_FOR_COPY : NO_ROOM;
        if (saver->room == NO_ROOM) note("Memory is short for a copy of the model, so training waits for each save");
    }
    return saver->room == ROOM_FOR_COPY;
}

bool saver_start(Saver *saver, Snapshot snapshot, bool in_background) {
    bool ok = saver_finish(saver);
    saver->snapshot = snapshot;
    saver->is_done = false;
    in_background = in_background && saver->folder->writes && has_room(saver);
    if (!ok || (in_background && !snapshot_copy(&saver->snapshot))) {
        snapshot_free(&saver->snapshot);
        return false;
    }
    saver->is_busy = in_background && !pthread_create(&saver->thread, NULL, save, saver);
    if (saver->is_busy) return true;
    save(saver);
    return saver_finish(saver);
}

static void join(Saver *saver) {
    if (saver->is_busy) pthread_join(saver->thread, NULL);
    saver->is_busy = false;
}

bool saver_finish(Saver *saver) {
    join(saver);
    AUTO_FREE char *error = saver->error;
    saver->error = NULL;
    return !error || fail("%s", error);
}

bool saver_check(Saver *saver) { return !saver->is_done || saver_finish(saver); }

void saver_close(Saver *saver) {
    join(saver);
    if (saver->error) note("The last save failed too: %s", saver->error);
    free(saver->error);
    saver->error = NULL;
}
