// Builds a mixture with upstream's two shuffles: NumPy's within each task, and then Python's over all of them.
#include "data/tasks_mixture.h"

#include "base/python_random.h"
#include "data/downloads.h"
#include "os/progress.h"

// Reads a task's conversations into `chats`, once. `picks` gets a conversation's index there for each time that it is
// in the mixture.
static bool add_entry(Chats *chats, MixtureEntry entry, const Tokenizer *tokenizer, int64_t row_length, Strings *files,
                      Ints *picks) {
    const ChatTask *task = entry.task;
    size_t first_file = files->count;
    size_t first_chat = chats->chats.count;
    if (!task_files(task->repo, task->subset, entry.split, files)) return fail_in("%s", task->name);
    note("Reading %s (%s)", task->name, entry.split);
    for (size_t i = first_file; i < files->count; i++)
        if (!chats_add_file(chats, files->items[i], task, tokenizer, row_length)) return false;

    size_t count = chats->chats.count - first_chat;
    size_t taken = entry.max_rows ? MIN(count, entry.max_rows) : count;
    AUTO_FREE int32_t *order = numpy_permutation(TASK_SEED, count);
    for (int64_t epoch = 0; epoch < entry.epochs; epoch++)
        for (size_t i = 0; i < taken; i++) PUSH(picks, (int32_t)first_chat + order[i]);
    return true;
}

bool mixture_read(Chats *chats, const MixtureEntry *entries, int count, const Tokenizer *tokenizer, int64_t row_length,
                  uint64_t seed, Strings *files) {
    AUTO(ints_free) Ints picks = {0};
    for (int i = 0; i < count; i++) {
        if (!entries[i].epochs) continue;
        if (!add_entry(chats, entries[i], tokenizer, row_length, files, &picks)) return false;
    }
    PythonRandom random = python_random(seed);
    python_shuffle(&random, picks.items, picks.count);

    // A Chat is only a range of tokens, so repeating one copies none of them.
    AUTO_FREE Chat *originals = duplicate(chats->chats.items, chats->chats.count * sizeof *originals);
    chats->chats.count = 0;
    for (size_t i = 0; i < picks.count; i++) PUSH(&chats->chats, originals[picks.items[i]]);
    chats->is_shuffled = true;
    return chats_drop_skipped(chats, row_length);
}
