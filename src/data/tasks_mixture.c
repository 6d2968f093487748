#include "data/tasks_mixture.h"

#include "base/python_random.h"
#include "data/downloads.h"
#include "os/progress.h"

// `picks` gets a place in `chats` for each time that a row is trained on.
static bool add_entry(Chats *chats, MixtureEntry entry, const Tokenizer *tokenizer, int64_t row_length, Strings *files,
                      Ints *picks) {
    const ChatTask *task = entry.task;
    size_t first_file = files->count, first = chats->chats.count;
    if (!task_files(task->repo, task->subset, entry.split, files)) return fail_in("%s", task->name);
    note("Reading %s (%s)", task->name, entry.split);
    for (size_t i = first_file; i < files->count; i++)
        if (!chats_add_file(chats, files->items[i], task, tokenizer, row_length)) return false;
    size_t rows = chats->chats.count - first, taken = entry.max_rows ? MIN(rows, entry.max_rows) : rows;
    AUTO_FREE int32_t *order = numpy_permutation(TASK_SEED, rows);
    for (int64_t epoch = 0; epoch < entry.epochs; epoch++)
        for (size_t i = 0; i < taken; i++) PUSH(picks, (int32_t)first + order[i]);
    return true;
}

bool mixture_read(Chats *chats, const MixtureEntry *entries, int count, const Tokenizer *tokenizer, int64_t row_length,
                  uint64_t seed, Strings *files) {
    AUTO(ints_free) Ints picks = {0};
    for (int i = 0; i < count; i++)
        if (entries[i].epochs && !add_entry(chats, entries[i], tokenizer, row_length, files, &picks)) return false;
    PythonRandom random = python_random(seed);
    python_shuffle(&random, picks.items, picks.count);
    AUTO_FREE Chat *read = duplicate(chats->chats.items, chats->chats.count * sizeof *read);
    chats->chats.count = 0;
    for (size_t i = 0; i < picks.count; i++) PUSH(&chats->chats, read[picks.items[i]]);
    chats->is_shuffled = true;
    return chats_drop_skipped(chats, row_length);
}
