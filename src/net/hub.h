// Models from Hugging Face, kept in its standard cache so that other tools share them.
// It honours HF_TOKEN, HF_ENDPOINT, HF_HUB_OFFLINE, HF_HUB_CACHE and HF_HOME.
#pragma once

#include "os/file.h"

bool is_hub_name(const char *text); // of the form owner/name
// Whatever a server sends becomes part of a path only if it passes this.
bool is_plain_name(const char *text, size_t size);

char *hub_url(const char *path); // the caller frees it
char *hub_token(void);           // likewise; NULL if there is none
bool hub_explain_refusal(void);  // adds a hint to the error of this thread's last request; false

typedef struct {
    char *name, *cache, *token;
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
