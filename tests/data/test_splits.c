// Which files are trained, validated and tested on, and how a run knows them.
#include "support/support.h"

#include <unistd.h>

#include "data/documents.h"
#include "data/identity.h"
#include "data/older_reading.h"
#include "data/splits.h"

// Makes a folder of the files that `names` lists, each with its own content, and works in it.
static void enter_folder_of(const char *names) {
    static int count;
    AUTO_FREE char *marker_name = format_string("case-%d/.marker", count++);
    AUTO_FREE char *marker = temporary_file(marker_name, slice_of("."));
    AUTO_FREE char *folder = path_folder(marker);
    assert_int_equal(chdir(folder), 0);
    AUTO_FREE char *list = format_string("%s", names);
    for (char *rest = list; rest;) {
        const char *name = strsep(&rest, " ");
        AUTO_FREE char *contents = format_string(ends_with(name, ".jsonl") ? "{\"text\": \"%s\"}\n" : "%s\n", name);
        OK(write_file(name, slice_of(contents)));
    }
}

static Strings words_of(const char *text) {
    Strings words = {0};
    AUTO_FREE char *list = format_string("%s", text);
    for (char *rest = list; rest && *rest;) PUSH(&words, format_string("%s", strsep(&rest, " ")));
    return words;
}

static void assert_files(const Strings *files, const char *expected) {
    AUTO(text_free) Text names = {0};
    for (size_t i = 0; i < files->count; i++) text_printf(&names, "%s%s", i ? " " : "", files->items[i]);
    assert_string_equal(text_slice(&names).data, expected);
}

// `training` is NULL if it must be refused.
static void expect(const char *data, const char *validation_data, DataUse use, const char *training,
                   const char *validation) {
    AUTO(strings_free) Strings paths = words_of(data);
    AUTO(strings_free) Strings validation_paths = words_of(validation_data);
    AUTO(data_splits_free) DataSplits splits = {0};
    bool ok = find_splits(&paths, &validation_paths, use, NULL, &splits);
    if (!training) {
        REFUSED(ok, validation);
        return;
    }
    OK(ok);
    assert_files(&splits.training, training);
    assert_files(&splits.validation, validation);
}

TEST(a_data_sets_folder_has_splits) {
    enter_folder_of(
        "d/README.md d/dataset_info.json d/data/train-0.jsonl d/data/myValidSet.jsonl d/test/a.jsonl d/z.txt v.csv");
    expect("d", "", TRAIN_ON_TEXT, "d/data/train-0.jsonl d/z.txt", "d/data/myValidSet.jsonl");
    expect("d/", "v.csv", TRAIN_ON_EXAMPLES, "d/data/train-0.jsonl", "v.csv");
    expect("v.csv", "d", TRAIN_ON_EXAMPLES, "v.csv", "d/data/myValidSet.jsonl");
    expect("d", "", EVALUATE_ON_TEXT, "d/data/train-0.jsonl d/z.txt", "d/test/a.jsonl");
    AUTO(strings_free) Strings paths = words_of("d v.csv");
    AUTO(strings_free) Strings files = {0};
    OK(find_test_files(&paths, NULL, &files));
    assert_files(&files, "d/test/a.jsonl v.csv");

    enter_folder_of(
        "book/README.md book/dev-setup.md book/how-to-test.md only/test.csv w/wiki.train.txt w/wiki.test.txt");
    expect("book", "", TRAIN_ON_TEXT, "book/README.md book/dev-setup.md book/how-to-test.md", "");
    expect("w", "", TRAIN_ON_TEXT, "w/wiki.train.txt", "");
    expect("w/wiki.train.txt w/wiki.test.txt", "", TRAIN_ON_TEXT, "w/wiki.train.txt", "");
    expect("only", "", TRAIN_ON_TEXT, NULL, "give that file itself");
    expect("only/test.csv", "", TRAIN_ON_TEXT, "only/test.csv", "");
}

TEST(held_out_data_is_not_trained_on_under_another_name) {
    enter_folder_of("d/a.txt d/b.txt d/test.txt");
    assert_int_equal(symlink("d/b.txt", "link.txt"), 0);
    OK(write_file("copy.txt", slice_of("d/test.txt\n")));
    expect("d", "link.txt", TRAIN_ON_TEXT, "d/a.txt", "link.txt");
    expect("d copy.txt", "", TRAIN_ON_TEXT, "d/a.txt d/b.txt", "");
    expect("d/b.txt", "link.txt", TRAIN_ON_TEXT, "d/b.txt", ""); // for the caller to hold a part of it out

    OK(write_file("d/c.txt", slice_of("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")));
    expect("d", "", TRAIN_ON_TEXT, NULL, "git lfs pull");
    expect("d/c.txt", "", TRAIN_ON_TEXT, NULL, "git lfs pull");
}

static json_t *identity_of(const char *name, const DataReading *reading) {
    AUTO(strings_free) Strings files = words_of(name);
    return data_identity(&files, reading);
}

TEST(a_run_knows_its_data_by_all_of_it) {
    enter_folder_of("a.txt");
    // The second size is that of a file whose hash is kept.
    for (size_t size = 60000; size <= 36000000; size *= 600) {
        AUTO_FREE char *text = memset(NEW(char, size), 'a', size);
        OK(write_file("a.txt", (Slice){text, size}));
        assert_int_equal(link("a.txt", "same.txt"), 0);
        AUTO_JSON json_t *before = identity_of("a.txt", NULL);
        AUTO_JSON json_t *again = identity_of("a.txt", NULL);
        text[size / 2] = 'b';
        OK(write_file("a.txt", (Slice){text, size}));
        AUTO_JSON json_t *edited = identity_of("a.txt", NULL);
        AUTO_JSON json_t *elsewhere = identity_of("same.txt", NULL);
        AUTO_JSON json_t *other_column = identity_of("same.txt", &(DataReading){.columns = {.text = "body"}});
        assert_true(json_equal(before, again) && json_equal(before, elsewhere));
        assert_false(json_equal(before, edited) || json_equal(before, other_column));
        assert_int_equal(unlink("same.txt"), 0);
    }
}

TEST(an_older_run_keeps_its_files) {
    enter_folder_of("d/README.md d/a.csv d/test.jsonl d/train.jsonl");
    AUTO(strings_free) Strings paths = words_of("d");
    AUTO(strings_free) Strings files = words_of("d/README.md d/test.jsonl d/train.jsonl");
    AUTO_JSON json_t *recipe = json_pack("{s:{s:s}}", "data", "files", older_fingerprint(&files).hex);
    DataReading reading = {0};
    keep_older_reading(recipe, &files, &reading);
    assert_true(reading.is_older);
    AUTO(data_splits_free) DataSplits splits = {0};
    OK(find_splits(&paths, &(Strings){0}, TRAIN_ON_TEXT, &reading, &splits));
    AUTO_JSON json_t *identity = data_identity(&splits.training, &reading);
    assert_true(json_equal(identity, json_object_get(recipe, "data")));

    OK(write_file("d/new.txt", slice_of("more")));
    keep_older_reading(recipe, &paths, &reading);
    assert_false(reading.is_older);
}

// The documents of the first batch, with "|" after each.
static bool read_documents(const char *name, const DataReading *reading, Text *out) {
    AUTO(strings_free) Strings files = words_of(name);
    Span span = span_of_files(&files, 0, 1);
    span.reading = reading;
    Documents *documents = documents_open(span, DOCUMENT_CAP);
    AUTO(document_batch_free) DocumentBatch batch = {0};
    bool ok = documents_read(documents, &batch);
    documents_close(documents);
    for (size_t i = 0; ok && i < batch.count; i++)
        text_printf(out, "%.*s|", (int)batch.documents[i].size, batch.documents[i].data);
    return ok;
}

TEST(records_are_not_trained_on_as_text) {
    static const struct {
        const char *name, *contents;
        DataReading reading;
        const char *expected;
    } cases[] = {
        {"a.jl", "{\"text\": \"a\"}\n{\"text\": 1}\n{\"text\": \"b\"}\n{\"te\n{\"text\": \"c\"}", .expected = "a|b|c|"},
        {"b.data", "{\"text\": \"a\"}\n", .expected = "a|"},
        {"c.txt", "{\"text\": \"a\"}\n", .expected = "a|"},
        {"d.txt", "{\"key\": 1}", .expected = "{\"key\": 1}|"},
        {"e.csv", "id,text\n1,\"a, b\"\n2,\n3,c\n", .expected = "a, b|c|"},
        {"f.csv", "id,Body\n1,a\n", .expected = "a|"},
        {"g.csv", "Ask,Say\nq,a\n", .expected = "q\na|"},
        {"h.jsonl", "{\"content\": \"x\"}", {.columns = {.text = "Content"}}, "x|"},
        {"j.csv", "Body,split\na,train\nb,test\n", {.is_for_training = true}, "a|"},
        {"i.csv", "id,text\n1,a\n", {.is_older = true}, "id,text\n1,a\n|"},
    };
    enter_folder_of("unused");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        OK(write_file(cases[i].name, slice_of(cases[i].contents)));
        AUTO(text_free) Text found = {0};
        OK(read_documents(cases[i].name, &cases[i].reading, &found));
        assert_string_equal(text_slice(&found).data, cases[i].expected);
    }
}

TEST(a_file_that_changes_between_epochs_is_named) {
    enter_folder_of("changing.txt");
    json_decref(identity_of("changing.txt", NULL));
    AUTO(text_free) Text found = {0};
    OK(read_documents("changing.txt", NULL, &found));
    OK(write_file("changing.txt", slice_of("other")));
    REFUSED(read_documents("changing.txt", NULL, &found), "changing.txt changed while it was in use");
}

RUN_TESTS(ONCE(a_data_sets_folder_has_splits), ONCE(held_out_data_is_not_trained_on_under_another_name),
          ONCE(a_run_knows_its_data_by_all_of_it), ONCE(an_older_run_keeps_its_files),
          ONCE(records_are_not_trained_on_as_text), ONCE(a_file_that_changes_between_epochs_is_named))
