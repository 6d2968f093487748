// Turns --prompt or --ids into token ids that the model knows.
#include "cli/prompt.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "chat/raw_prompt.h"

void declare_prompt(Flags *flags, PromptFlags *prompt) {
    flag_text(flags, "prompt|p", &prompt->text,
              "the text, which gets a start token in front if the model's tokenizer adds one");
    flag_text(flags, "ids", &prompt->ids, "or token ids with commas between, taken as they are");
}

static bool parse_ids(const char *text, Ints *ids) {
    const char *start = text;
    for (;;) {
        char *end;
        long id = strtol(start, &end, 10);
        bool is_id = end > start && id >= 0 && id <= INT32_MAX;
        const char *separator = end + strspn(end, " ");
        bool is_last = *separator == '\0';
        if (!is_id || (!is_last && *separator != ','))
            return fail_usage("--ids takes token ids such as 1,2,3, not \"%.60s\"", text);
        PUSH(ids, (int32_t)id);
        if (is_last) return true;
        start = separator + 1;
    }
}

static bool open_with_ids(Loaded *loaded, const char *list, Ints *ids) {
    if (!parse_ids(list, ids)) return false;
    if (!loaded_open(loaded, false)) return false;
    int64_t vocab_size = loaded->model->config.vocab_size;
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] >= vocab_size)
            return fail_usage("--ids has %d, and the model's vocabulary has only %lld tokens", ids->items[i],
                              (long long)vocab_size);
    return true;
}

static bool open_with_text(Loaded *loaded, const char *text, Ints *ids) {
    if (!loaded_open(loaded, true)) return false;
    if (!encode_raw_prompt(loaded->tokenizer, slice_of(text), ids)) return fail_in("--prompt");
    return true;
}

bool loaded_open_with_prompt(Loaded *loaded, PromptFlags prompt, Ints *ids) {
    if (prompt.text && !prompt.ids) return open_with_text(loaded, prompt.text, ids);
    if (prompt.ids && !prompt.text) return open_with_ids(loaded, prompt.ids, ids);
    return fail_usage("pass either --prompt or --ids");
}

bool has_unread_input(void) {
    struct stat status;
    if (isatty(STDIN_FILENO) || fstat(STDIN_FILENO, &status) != 0) return false;
    int waiting_bytes = 0;
    if (ioctl(STDIN_FILENO, FIONREAD, &waiting_bytes) == 0 && waiting_bytes > 0) return true;
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    return S_ISFIFO(status.st_mode) && poll(&input, 1, 0) == 0; // the pipe's writer is still at work
}
