// Text, JSON records and tables, as documents, conversations and tasks. The first part says which.
#include "data/chats.h"
#include "data/documents.h"
#include "data/problems.h"
#include "data/tasks_grading.h"
#include "formats/csv.h"
#include "fuzz/fuzz.h"

enum { CAP = 24, ROW = 48 };

// Reading on from where a batch ended must give what a reader that seeks there gets.
static bool read_documents(const char *name, Slice contents) {
    Strings files = {(char *[]){(char *)scratch_file(name, contents)}, 1, 1};
    Documents *documents = documents_open(span_of_files(&files, 0, 1), CAP);
    AUTO(document_batch_free) DocumentBatch batch = {0};
    bool ok = true;
    for (int round = 0; round < 4 && (ok = documents_read(documents, &batch)) && batch.count; round++) {
        for (const Slice *text = batch.documents; text < batch.documents + batch.count; text++)
            REQUIRE(utf8_valid_prefix(*text) == text->size);
        if (!round) documents_seek(documents, (DataPosition){0, 1, 0});
    }
    documents_close(documents);
    return ok;
}

static bool read_chats(Slice contents) {
    Strings files = {(char *[]){(char *)scratch_file("chats.jsonl", contents)}, 1, 1};
    AUTO(chats_free) Chats chats = {0};
    if (!chats_read(&chats, &files, byte_tokenizer(), ROW)) return false;
    RowSource *rows = pack_chats(&chats, ROW, 1, true, NULL);
    int32_t inputs[ROW], targets[ROW];
    for (bool ended = false; !ended;) {
        REQUIRE(rows->next(rows, inputs, targets, &ended));
        for (int i = 0; i < ROW && !ended; i++)
            REQUIRE(inputs[i] >= 0 && MAX(inputs[i], targets[i]) < tokenizer_size(byte_tokenizer()));
    }
    rows->close(rows);
    return true;
}

static bool read_problems(const ChatTask *task, Slice contents) {
    Strings files = {(char *[]){(char *)scratch_file("task.jsonl", contents)}, 1, 1};
    AUTO_JSON json_t *problems = json_array();
    if (!problems_read(task, &files, 1, problems)) return false;
    for (size_t i = 0; i < json_array_size(problems); i++) {
        const json_t *problem = json_array_get(problems, i);
        Slice reply = problem_solution(json_array_get(problems, 0));
        if (task->grading == BY_ANSWER) is_right_answer(problem, reply);
        AUTO(text_free) Text program = {0};
        if (task->grading == BY_TEST) program_of_reply(problem, reply, &program);
    }
    return true;
}

// Only records too long to fuzz are measured before they are parsed, so the two are compared here, a few bytes at a
// time.
static bool measure_json(Slice text) {
    json_error_t end;
    AUTO_JSON json_t *value = json_parse(text, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &end);
    JsonExtent extent = {0};
    for (size_t size = 0; size < text.size + 3; size += 3)
        json_measure((Slice){text.data, MIN(size, text.size)}, &extent);
    REQUIRE(!value || (extent.is_whole && extent.size == (size_t)end.position));
    return value || fail("not JSON");
}

bool fuzz_text(Slice input) {
    Slice kind = take_part(&input);
    switch (kind.size ? kind.data[0] : 0) {
    case 't': return read_documents("text.txt", input);
    case 'r': return read_documents("records.jsonl", input);
    case 'j': return measure_json(input);
    case 'p': return read_problems(&OWN_PROBLEMS, input);
    case 'd': return read_problems(&OWN_PAIRS, input);
    case 'm': return read_problems(&MMLU, input);
    case 'a': return read_problems(&ARC_EASY, input);
    case 'h': return read_problems(&HUMAN_EVAL, input);
    case ',': {
        AUTO_JSON json_t *rows = csv_read(scratch_file("table.csv", input));
        return rows;
    }
    default: return read_chats(input);
    }
}
