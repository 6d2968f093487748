// CORE's bundle, as its list of tasks, its table and one file of items; and the zip archive that it comes in.
#include "eval/core_prompts.h"
#include "formats/archive.h"
#include "fuzz/fuzz.h"

enum { CONTEXT = 64 };

static bool ask(const CoreTask *task) {
    if (!ends_with(task->path, "/eval_data/items.jsonl")) return true; // it names some file that is not ours to read
    AUTO_JSON json_t *items = core_items_read(task, 4);
    for (size_t i = 0; i < json_array_size(items); i++) {
        AUTO(core_question_free) CoreQuestion question = {0};
        if (!core_question(task, items, i, byte_tokenizer(), CONTEXT, &question)) return false;
        REQUIRE(question.gold < question.options.count);
        for (size_t option = 0; option < question.options.count; option++) {
            const CorePrompt *prompt = &question.options.items[option];
            REQUIRE(prompt->first >= 1 && prompt->first <= prompt->tokens.count && prompt->tokens.count <= CONTEXT);
        }
    }
    return items;
}

bool fuzz_bundle(Slice input) {
    scratch_file("core.yaml", take_part(&input));
    scratch_file("eval_meta_data.csv", take_part(&input));
    scratch_file("eval_data/items.jsonl", input);
    AUTO(core_tasks_free) CoreTasks tasks = {0};
    bool ok = core_tasks_read(scratch_folder(), &tasks);
    for (size_t i = 0; i < tasks.count && ok; i++) ok = ask(&tasks.items[i]);
    return ok;
}

// The target lies deep in the scratch folder, so that an entry that did climb out would be seen and do no harm.
bool fuzz_archive(Slice input) {
    const char *path = scratch_file("bundle.zip", input);
    AUTO_FREE char *top = path_join(scratch_folder(), "out");
    AUTO_FREE char *target = path_join(top, "1/2/3/4");
    REQUIRE(make_folders(target));
    bool is_sound = archive_check(path), ok = archive_extract(path, "eval_bundle/", "core.yaml", target) && is_sound;
    for (size_t end = strlen(target); end > strlen(top);) {
        target[end -= 2] = '\0';
        AUTO(strings_free) Strings names = {0};
        REQUIRE(list_folder(target, &names) && names.count == 1);
    }
    remove_tree(top);
    return ok;
}
