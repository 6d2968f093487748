// Shuffled rows, and the passages that are held out.
#include "support/support.h"

#include "data/held_out.h"
#include "data/tokenized.h"

enum { LENGTH = 4 };

static TokenFile counting_to(int32_t count) {
    AUTO(ints_free) Ints tokens = {0};
    for (int32_t i = 0; i < count; i++) PUSH(&tokens, i);
    TokenFile file = {0};
    OK(token_file_append(&file, &tokens) && token_file_finish(&file));
    return file;
}

static bool next_row(RowSource *rows, int32_t *inputs, int32_t *targets) {
    bool ended = false;
    OK(rows->next(rows, inputs, targets, &ended));
    return !ended;
}

TEST(one_pass_has_every_target_once) {
    for (int32_t count = 2; count < 300; count += 1 + count / 8) {
        AUTO(token_file_close) TokenFile file = counting_to(count);
        AUTO_FREE int *seen = NEW(int, count);
        RowSource *rows = shuffled_rows(&file, LENGTH, (uint64_t)count, true);
        for (int32_t inputs[LENGTH], targets[LENGTH]; next_row(rows, inputs, targets);)
            for (int t = 0; t < LENGTH && targets[t] != IGNORED; t++) {
                assert_int_equal(targets[t], inputs[t] + 1);
                seen[targets[t]]++;
            }
        rows_close(rows);
        for (int32_t i = 0; i < count; i++) assert_int_equal(seen[i], i > 0);
    }
}

TEST(any_stretch_of_rows_is_from_all_over_and_can_be_resumed) {
    enum { ROWS = 1000, STRETCH = 100, PARTS = 4 };
    AUTO(token_file_close) TokenFile file = counting_to(ROWS * LENGTH + 1);
    RowSource *rows = shuffled_rows(&file, LENGTH, 7, false);
    int32_t inputs[LENGTH] = {0}, targets[LENGTH], again[LENGTH], first_of_epoch[3] = {0};
    for (int done = 0; done < 3 * ROWS; done += STRETCH) {
        AUTO(ints_free) Ints place = {0};
        rows->save(rows, &place);
        RowSource *resumed = shuffled_rows(&file, LENGTH, 7, false);
        OK(resumed->restore(resumed, &place));
        int from_part[PARTS + 1] = {0};
        for (int i = 0; i < STRETCH; i++) {
            assert_true(next_row(resumed, again, targets) && next_row(rows, inputs, targets));
            assert_memory_equal(again, inputs, sizeof inputs);
            from_part[inputs[0] / (ROWS * LENGTH / PARTS)]++;
            if ((done + i) % ROWS == 0) first_of_epoch[done / ROWS] = inputs[0] / LENGTH;
        }
        for (int part = 0; part < PARTS; part++) assert_in_range(from_part[part], 5, 45); // 25, give or take 4.3
        place.count--;
        assert_false(resumed->restore(resumed, &place));
        rows_close(resumed);
    }
    rows_close(rows);
    assert_true(first_of_epoch[0] != first_of_epoch[1] && first_of_epoch[1] != first_of_epoch[2]);
}

TEST(every_file_gives_its_share_in_whole_characters) {
    static const int64_t documents[] = {1, 3, 40, 2000};
    AUTO(text_free) Text document = {0};
    for (int i = 0; i < 20; i++) text_add(&document, i % 7 ? "茶碗" : "é \n");
    HoldOut hold_out = {.share = 0.05, .files = COUNT_OF(documents)};
    for (int file = 0; file < COUNT_OF(documents); file++) {
        int64_t bytes = documents[file] * (int64_t)document.count;
        hold_out_begin_file(&hold_out, bytes);
        size_t held = 0, taken = 0;
        for (int64_t i = 0; i < documents[file]; i++)
            for (Slice rest = text_slice(&document); rest.size;) {
                bool is_held_out;
                Slice piece = hold_out_next(&hold_out, &rest, &is_held_out);
                assert_int_equal(utf8_valid_prefix(piece), piece.size);
                taken += piece.size;
                if (is_held_out) held += piece.size;
            }
        assert_int_equal(taken, bytes);
        assert_in_range(held, bytes / 50, bytes / 12);
    }
}

static Tokenized tokenized_files(const Strings *files, size_t count, const Tokenizer *tokenizer) {
    Span span = span_of_files(files, 0, count);
    AUTO(survey_free) Survey survey = {0};
    Tokenized tokenized = {0};
    OK(survey_text(span, &survey));
    OK(tokenize_text(span, &survey, (Shares){.held_out = 0.05, .used = 1}, tokenizer, 1, &tokenized));
    return tokenized;
}

TEST(a_copy_of_a_file_is_trained_on_without_the_same_passages) {
    AUTO(text_free) Text book = {0};
    for (int line = 0; line < 9000; line++) text_printf(&book, "This is line %d.\n", line);
    AUTO(strings_free) Strings files = {0};
    PUSH(&files, temporary_file("book.txt", text_slice(&book)));
    PUSH(&files, temporary_file("book (1).txt", text_slice(&book)));
    Tokenizer *tokenizer = golden_tokenizer();
    AUTO(tokenized_free) Tokenized once = tokenized_files(&files, 1, tokenizer);
    AUTO(tokenized_free) Tokenized twice = tokenized_files(&files, 2, tokenizer);
    tokenizer_free(tokenizer);

    assert_true(once.held_out.count > 0);
    assert_int_equal(twice.held_out.count, once.held_out.count);
    assert_int_equal(twice.kept.count, 2 * once.kept.count);
    size_t count = (size_t)once.kept.count;
    AUTO_FREE int32_t *kept = NEW(int32_t, 2 * count);
    rewind(twice.kept.stream);
    assert_int_equal(fread(kept, sizeof *kept, 2 * count, twice.kept.stream), 2 * count);
    assert_memory_equal(kept, kept + count, count * sizeof *kept);
}

RUN_TESTS(ONCE(one_pass_has_every_target_once), ONCE(any_stretch_of_rows_is_from_all_over_and_can_be_resumed),
          ONCE(every_file_gives_its_share_in_whole_characters),
          ONCE(a_copy_of_a_file_is_trained_on_without_the_same_passages))
