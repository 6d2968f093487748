// Models from Hugging Face, kept in its standard cache so that other tools share them.
#pragma once

#include "net/http.h"
#include "net/hub_settings.h"
#include "os/file.h"

bool is_hub_name(const char *text); // owner/name, or owner/name@revision for a branch, a tag or a commit
bool hub_explain_refusal(void);     // adds a hint to the error of this thread's last request; false

typedef struct {
    char *name, *revision, *cache, *token;
    char *reference; // the file in which the cache notes the revision's commit
    char commit[41];
    char *folder;  // the snapshot, where fetched files appear
    Strings files; // at the top of the repository; when offline, those that the snapshot has
    bool offline;
} HubModel;

// Uses what is cached if the hub cannot be reached. Close it even if this fails.
bool hub_open(HubModel *model, const char *name);
void hub_close(HubModel *model);
bool hub_has(const HubModel *model, const char *file);
bool hub_fetch(const HubModel *model, const char *file); // does nothing if the repository has no such file
bool hub_finish(const HubModel *model);                  // makes this snapshot the one that is used offline
