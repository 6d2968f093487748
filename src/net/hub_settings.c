#include "net/hub_settings.h"

#include <strings.h>

#include "os/environment.h"
#include "os/file.h"

enum { DEFAULT_STALL_SECONDS = 60, MAX_STALL_SECONDS = 3600 };

// The value of a variable, or else of its older name.
static const char *either(const char *name, const char *older_name) {
    return environment(name) ? environment(name) : environment(older_name);
}

static bool is_true(const char *text) {
    static const char *const SPELLINGS[] = {"1", "true", "yes", "on"};
    for (int i = 0; text && i < COUNT_OF(SPELLINGS); i++)
        if (strcasecmp(text, SPELLINGS[i]) == 0) return true;
    return false;
}

bool is_offline(void) { return is_true(either("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")); }

long stall_seconds(bool is_download) {
    const char *text = environment(is_download ? "HF_HUB_DOWNLOAD_TIMEOUT" : "HF_HUB_ETAG_TIMEOUT");
    long seconds = text ? strtol(text, NULL, 10) : 0;
    return seconds > 0 ? MIN(seconds, MAX_STALL_SECONDS) : DEFAULT_STALL_SECONDS;
}

char *hub_url(const char *path) {
    const char *endpoint = environment("HF_ENDPOINT");
    if (!endpoint) endpoint = "https://huggingface.co";
    int size = (int)strlen(endpoint);
    while (size > 0 && endpoint[size - 1] == '/') size--;
    return format_string("%.*s/%s", size, endpoint, path);
}

static char *in_hub_home(const char *name) {
    const char *home = environment("HF_HOME"), *cache = environment("XDG_CACHE_HOME");
    AUTO_FREE char *path =
        home ? path_join(home, name) : format_string("%s/huggingface/%s", cache ? cache : "~/.cache", name);
    return expand_path(path);
}

char *hub_cache_folder(void) {
    const char *folder = either("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE");
    return folder ? expand_path(folder) : in_hub_home("hub");
}

static char *first_word(const char *text) {
    static const char SPACES[] = " \t\r\n";
    text += strspn(text, SPACES);
    return *text ? duplicate(text, strcspn(text, SPACES)) : NULL;
}

char *first_word_of(const char *path) {
    AUTO(file_unmap) Slice contents = {0};
    if (!is_file(path) || !file_map(path, &contents)) return NULL;
    AUTO_FREE char *text = duplicate(contents.data, contents.size);
    return first_word(text);
}

static const char *token_variable(void) {
    if (environment("HF_TOKEN")) return "HF_TOKEN";
    return environment("HUGGING_FACE_HUB_TOKEN") ? "HUGGING_FACE_HUB_TOKEN" : NULL;
}

char *hub_token_source(void) {
    if (token_variable()) return format_string("%s", token_variable());
    const char *path = environment("HF_TOKEN_PATH");
    return path ? expand_path(path) : in_hub_home("token");
}

char *hub_token(void) {
    if (is_true(environment("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) return NULL;
    AUTO_FREE char *source = hub_token_source();
    return token_variable() ? first_word(environment(source)) : first_word_of(source);
}
