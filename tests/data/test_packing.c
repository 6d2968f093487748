// Packing documents and conversations into rows: what is trained on, what is held out, and resuming.
#include "support/support.h"

#include "data/chats.h"
#include "data/corpus.h"
#include "data/packing.h"

enum { LENGTH = 256 };

typedef struct {
    Corpus corpus;
    Tokenizer *tokenizer;
    Pool *pool;
    Span training, validation;
} Data;

static Data data_open(const Strings *paths, int64_t held_out_tokens) {
    Data data = {.tokenizer = golden_tokenizer(), .pool = pool_new(3)};
    setenv("NANOCHAT_BASE_DIR", GOLDEN "home", 1);
    OK(corpus_open(&data.corpus, paths, &(Strings){0}));
    OK(corpus_divide(&data.corpus, data.tokenizer, held_out_tokens, &data.training, &data.validation));
    return data;
}

static void data_close(Data *data) {
    corpus_close(&data->corpus);
    tokenizer_free(data->tokenizer);
    pool_free(data->pool);
}

static RowSource *rows_of(Data *data, Span span, Packing packing, bool one_pass) {
    // The span borrows from the corpus, which moved when data_open returned.
    span.files = &data->corpus.files;
    span.reading = &data->corpus.training_reading;
    return pack_documents(span, data->tokenizer, data->pool, packing, LENGTH, one_pass);
}

TEST(golden_rows) {
    AUTO(data_close) Data data = data_open(&(Strings){0}, 1000);
    AUTO_FREE int32_t *expected = golden_tensor("packed_rows", I32);
    RowSource *rows = rows_of(&data, data.training, PACKING_CROP, false);
    for (int64_t row = 0; row < 48; row++) {
        int32_t inputs[LENGTH], targets[LENGTH];
        OK(rows->next(rows, inputs, targets, &(bool){0}));
        assert_memory_equal(inputs, expected + row * (LENGTH + 1), sizeof inputs);
        assert_memory_equal(targets, expected + row * (LENGTH + 1) + 1, sizeof targets);
    }
    rows_close(rows);
}

// Appends the text that the targets of one pass over the span spell.
static void append_targets(Data *data, Span span, Text *out) {
    RowSource *rows = rows_of(data, span, PACKING_SPLIT, true);
    for (bool ended = false; !ended;) {
        int32_t inputs[LENGTH], targets[LENGTH];
        OK(rows->next(rows, inputs, targets, &ended));
        for (int t = 0; t < LENGTH && !ended && targets[t] != IGNORED; t++) {
            Token token = data->tokenizer->tokens.items[targets[t]];
            if (!token.is_special) text_append(out, token.bytes.data, token.bytes.size);
        }
    }
    rows_close(rows);
}

// Every byte is a target exactly once, in training or in validation. Returns the share held out.
static double check_nothing_is_dropped(const Strings *paths, Slice all, int64_t held_out_tokens) {
    AUTO(data_close) Data data = data_open(paths, held_out_tokens);
    AUTO(text_free) Text seen = {0};
    append_targets(&data, data.training, &seen);
    size_t training_bytes = seen.count;
    append_targets(&data, data.validation, &seen);
    assert_true(slice_equal(text_slice(&seen), all));
    return 1 - (double)training_bytes / (double)all.size;
}

TEST(three_long_files_are_all_trained_on) {
    static const char *const separators[] = {".\n\n", "\n", "\xE8\x8C\xB6"}; // paragraphs; lines; no break at all
    AUTO(strings_free) Strings paths = {0};
    AUTO(text_free) Text all = {0};
    for (int file = 0; file < 3; file++) {
        size_t begin = all.count;
        for (int i = 0; all.count - begin < 1000000; i++) text_printf(&all, "The%dcats%s", i, separators[file]);
        AUTO_FREE char *name = format_string("%d.txt", file);
        PUSH(&paths, temporary_file(name, (Slice){all.items + begin, all.count - begin}));
    }
    NEAR(check_nothing_is_dropped(&paths, text_slice(&all), 1 << 30), 0.05, 0.005);
    NEAR(check_nothing_is_dropped(&paths, text_slice(&all), 2000), 0.001, 0.0005);
}

TEST(a_single_document_is_divided) {
    AUTO(text_free) Text text = {0};
    for (int i = 0; i < 3001; i++) text_add(&text, "\xE8\x8C\xB6");
    AUTO_FREE char *json = format_string("{\"text\": null}\n{\"text\": \"%s\"}", text.items);
    AUTO(strings_free) Strings paths = {0};
    PUSH(&paths, temporary_file("one.jsonl", slice_of(json)));
    NEAR(check_nothing_is_dropped(&paths, text_slice(&text), 1 << 30), 0.05, 0.001);
}

// `second`, restored from the state of `first` after `rows_before` rows, must give the same rows. Closes both.
static void check_resumes(RowSource *first, RowSource *second, int rows_before) {
    int32_t a[2 * LENGTH], b[2 * LENGTH];
    for (int row = 0; row < rows_before; row++) OK(first->next(first, a, a + LENGTH, &(bool){0}));
    AUTO(ints_free) Ints saved = {0};
    first->save(first, &saved);
    OK(second->restore(second, &saved));
    for (int row = 0; row < 400; row++) {
        OK(first->next(first, a, a + LENGTH, &(bool){0}) && second->next(second, b, b + LENGTH, &(bool){0}));
        assert_memory_equal(a, b, sizeof a);
    }
    rows_close(first);
    rows_close(second);
}

TEST(documents_resume_exactly) {
    AUTO(data_close) Data data = data_open(&(Strings){0}, 1000);
    for (Packing packing = PACKING_SPLIT; packing <= PACKING_CROP; packing++)
        for (int rows_before = 1; rows_before < 700; rows_before += 331)
            check_resumes(rows_of(&data, data.training, packing, false), rows_of(&data, data.training, packing, false),
                          rows_before);
}

TEST(conversations_are_packed_whole_once_and_resume_exactly) {
    enum { COUNT = 300 };
    AUTO(text_free) Text lines = {0};
    for (int i = 0; i < COUNT; i++) text_printf(&lines, "{\"prompt\": \"%*d\", \"response\": \"zzz\"}\n", i % 90, i);
    AUTO(strings_free) Strings files = {0};
    PUSH(&files, temporary_file("chats.jsonl", text_slice(&lines)));
    Tokenizer *tokenizer = golden_tokenizer();
    AUTO(chats_free) Chats chats = {0};
    OK(chats_read(&chats, &files, tokenizer, LENGTH));

    int64_t row_count;
    int64_t counts[330] = {0}; // how often each token is a target
    RowSource *rows = pack_chats(&chats, LENGTH, 7, true, &row_count);
    assert_true(row_count * LENGTH < 1.05 * (double)chats.tokens.count);
    for (int64_t row = 0; row <= row_count; row++) {
        int32_t inputs[LENGTH], targets[LENGTH];
        bool ended;
        OK(rows->next(rows, inputs, targets, &ended));
        assert_int_equal(ended, row == row_count);
        for (int t = 0; t < LENGTH && !ended; t++)
            if (targets[t] != IGNORED) counts[targets[t]]++;
    }
    int64_t expected[COUNT_OF(counts)] = {['z'] = 3 * (int64_t)COUNT};
    expected[tokenizer_special_named(tokenizer, "<|assistant_end|>")] = COUNT;
    for (int id = 0; id < COUNT_OF(counts); id++) assert_int_equal(counts[id], expected[id]);
    rows_close(rows);
    check_resumes(pack_chats(&chats, LENGTH, 7, false, NULL), pack_chats(&chats, LENGTH, 7, false, NULL), 100);
    tokenizer_free(tokenizer);
}

RUN_TESTS(ONCE(golden_rows), ONCE(three_long_files_are_all_trained_on), ONCE(a_single_document_is_divided),
          ONCE(documents_resume_exactly), ONCE(conversations_are_packed_whole_once_and_resume_exactly))
