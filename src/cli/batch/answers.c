// Replies end in any order, and rows are written in the file's. So a window of rows moves through the file: rows enter
// it as they are read, and leave it once they and all before them are done. Only the window is in memory.
#include "cli/batch/answers.h"

#include "chat/chat.h"
#include "chat/raw_prompt.h"
#include "chat/reasoning.h"
#include "chat/reply.h"
#include "cli/batch/answer_file.h"
#include "cli/batch/prompt_file.h"
#include "device/hosts.h"
#include "os/progress.h"
#include "os/system.h"

// The window is several batches long, so that short replies keep the batch full while a long one holds up the writing.
enum { WINDOW_BATCHES = 16, WINDOW_BYTES = 64 << 20 };
enum { NOTED_ERRORS = 5 }; // the rest are only in the output

// One reply to one row.
typedef struct {
    json_t *record;
    int64_t sample;
    char *error; // why it has no job, or NULL
    Job job;
    Matcher *matcher;
    ReasoningSplitter splitter;
    double bytes; // roughly what it holds
} Slot;

typedef struct {
    const BatchFlags *flags;
    const Answerer *answerer;
    bool uses_template;
    ChatFormat format;
    PromptFile *input;
    PromptRow row; // the one whose samples are entering the window
    AnswerFile output;

    Slot *slots; // a ring. Slot `n` of the whole file is slots[n % capacity]
    int64_t capacity;
    int64_t entered, written, total; // counts of slots
    double bytes;                    // of those in the window

    int64_t errors, cut_short, tokens;
} Batch;

static Slot *slot_at(const Batch *batch, int64_t number) { return &batch->slots[number % batch->capacity]; }
static bool is_done(const Slot *slot) { return slot->error || slot->job.is_done; }

static void slot_free(Slot *slot, Engine *engine) {
    if (!is_done(slot)) engine_cancel(engine, &slot->job);
    json_decref(slot->record);
    free(slot->error);
    job_free(&slot->job);
    matcher_free(slot->matcher);
    text_free(&slot->splitter.held);
}

static void batch_close(Batch *batch) {
    for (int64_t i = batch->written; i < batch->entered; i++) slot_free(slot_at(batch, i), batch->answerer->engine);
    free(batch->slots);
    prompt_file_close(&batch->input);
    prompt_row_free(&batch->row);
    answer_file_close(&batch->output);
}

// ---- Entering the window ----

static bool read_row(Batch *batch) {
    PromptRow *row = &batch->row;
    prompt_row_free(row);
    if (!prompt_file_next(batch->input, row)) return false;
    if (!row->record) return fail("%s became shorter while it was being answered", batch->flags->data);
    if (!row->error && batch->flags->system && conversation_first_turn(&row->conversation) == 0)
        conversation_set_system(&row->conversation, slice_of(batch->flags->system));
    return true;
}

static bool encode_prompt(const Batch *batch, const Conversation *conversation, Ints *tokens) {
    if (batch->uses_template)
        return chat_render(&batch->format, conversation, (RenderOptions){.add_generation_prompt = true}, tokens, NULL);
    if (conversation->messages.count != 1 || conversation->tools)
        return fail("it is more than one text to continue, and needs --template chat");
    return encode_raw_prompt(batch->format.tokenizer, text_slice(&conversation->messages.items[0].content), tokens);
}

// Each reply has its own random stream, so it does not depend on the batch's size.
static bool submit(Batch *batch, Slot *slot) {
    const Answerer *answerer = batch->answerer;
    Job *job = &slot->job;
    *job = answerer->settings;
    job->random = random_stream(answerer->seed, batch->entered);
    if (!encode_prompt(batch, &batch->row.conversation, &job->tokens)) return false;
    slot->matcher = json_replies_constrain(answerer->json, job);
    if (batch->uses_template)
        slot->splitter = reasoning_splitter_for(batch->format.tokenizer, &job->tokens, slice_of(""));
    return engine_submit(answerer->engine, job);
}

static bool fill_window(Batch *batch) {
    while (batch->entered < MIN(batch->total, batch->written + batch->capacity) && batch->bytes < WINDOW_BYTES) {
        int64_t sample = batch->entered % batch->answerer->samples;
        if (sample == 0 && !read_row(batch)) return false;
        const PromptRow *row = &batch->row;
        Slot *slot = slot_at(batch, batch->entered);
        *slot = (Slot){.record = json_incref(row->record), .sample = sample};
        if (row->error) {
            slot->error = format_string("%s", row->error);
        } else if (!submit(batch, slot)) {
            prompt_file_blame(batch->input, row);
            slot->error = format_string("%s", error_message());
        }
        slot->bytes = json_footprint(slot->record) + (double)(slot->job.tokens.count * sizeof(int32_t));
        batch->bytes += slot->bytes;
        batch->entered++;
    }
    return true;
}

// ---- Leaving it ----

static json_t *json_from_text(const Text *text) { return json_stringn(text_slice(text).data, text->count); }

static Answer answer_of_job(Batch *batch, Slot *slot) {
    const Job *job = &slot->job;
    AUTO(text_free) Text whole = {0};
    ReplyText decoder = {.tokenizer = batch->format.tokenizer};
    for (size_t i = job->prompt_size; i < job->tokens.count; i++)
        reply_text_add(&decoder, job->tokens.items[i], &whole);
    reply_text_finish(&decoder, &whole);
    AUTO(text_free) Text reasoning = {0};
    AUTO(text_free) Text reply = {0};
    reasoning_add(&slot->splitter, text_slice(&whole), &reasoning, &reply);
    reasoning_finish(&slot->splitter, &reasoning, &reply);

    batch->tokens += job_reply_size(job);
    if (job->finish != FINISH_STOP) batch->cut_short++;
    Answer answer = {0};
    answer.values[ANSWER_REASONING] = json_from_text(&reasoning);
    answer.values[ANSWER_REPLY] = json_from_text(&reply);
    answer.values[ANSWER_FINISH_REASON] = json_string(job->finish == FINISH_STOP ? "stop" : "length");
    return answer;
}

static Answer answer_of_error(Batch *batch, const Slot *slot) {
    batch->errors++;
    if (batch->errors <= NOTED_ERRORS) note("No reply: %s", slot->error);
    Answer answer = {0};
    answer.values[ANSWER_REPLY] = json_null();
    answer.values[ANSWER_FINISH_REASON] = json_string("error");
    answer.values[ANSWER_ERROR] = json_from_path(slot->error);
    return answer;
}

static void write_first_slot(Batch *batch) {
    Slot *slot = slot_at(batch, batch->written);
    Answer answer = slot->error ? answer_of_error(batch, slot) : answer_of_job(batch, slot);
    answer.values[ANSWER_SAMPLE] = json_integer(slot->sample);
    answer_file_add(&batch->output, slot->record, answer);
    batch->bytes -= slot->bytes;
    slot_free(slot, batch->answerer->engine);
    batch->written++;
}

static bool has_whole_reply(const Slot *slot) {
    return !slot->error && slot->job.is_done && slot->job.finish != FINISH_CANCELLED;
}

// After the work has stopped early: writes up to the last reply that is whole. Unfinished rows before it keep their
// places.
static void write_what_is_done(Batch *batch) {
    int64_t end = batch->entered;
    while (end > batch->written && !has_whole_reply(slot_at(batch, end - 1))) end--;
    while (batch->written < end) {
        Slot *slot = slot_at(batch, batch->written);
        if (!slot->error && !has_whole_reply(slot)) {
            engine_cancel(batch->answerer->engine, &slot->job);
            slot->error = format_string("the run stopped before this reply was done");
        }
        write_first_slot(batch);
    }
}

// ---- The whole file ----

static void show_progress(const Batch *batch, Progress *progress) {
    int64_t done = batch->written;
    int64_t tokens = batch->tokens;
    for (int64_t i = batch->written; i < batch->entered; i++) {
        const Slot *slot = slot_at(batch, i);
        if (is_done(slot)) done++;
        if (!slot->error) tokens += job_reply_size(&slot->job);
    }
    progress_show(progress, done, "Answered %lld of %lld | %.0f tokens/s", (long long)done, (long long)batch->total,
                  (double)tokens / (seconds_now() - progress->started));
}

static bool answer_all(Batch *batch) {
    const Answerer *answerer = batch->answerer;
    Progress progress = progress_start(0, batch->total);
    while (batch->written < batch->total) {
        if (lone_host_interrupted(answerer->loaded->device)) return fail_interrupted();
        if (!fill_window(batch)) return false;
        if (!engine_is_idle(answerer->engine) && !engine_step(answerer->engine)) return false;
        while (batch->written < batch->entered && is_done(slot_at(batch, batch->written))) write_first_slot(batch);
        if (batch->output.writer.file.error) return true; // committing it will say why
        show_progress(batch, &progress);
    }
    return true;
}

static void note_outcome(const Batch *batch) {
    if (batch->cut_short > 0)
        note("%lld of the replies were cut short by --max-tokens or the context: their %s is \"length\"",
             (long long)batch->cut_short, batch->output.names[ANSWER_FINISH_REASON]);
    if (batch->errors > 0)
        note("%lld of the rows have no reply: the column \"%s\" says why", (long long)batch->errors,
             batch->output.names[ANSWER_ERROR]);
    note("Wrote %lld of %lld rows to %s", (long long)batch->written, (long long)batch->total, batch->flags->output);
}

bool answer_prompts(const BatchFlags *flags, const Answerer *answerer, json_t *summary) {
    const Loaded *loaded = answerer->loaded;
    AUTO(batch_close) Batch batch = {.flags = flags, .answerer = answerer, .total = flags->rows * answerer->samples};
    batch.uses_template = uses_chat_template(flags, loaded);
    batch.format = chat_format_of(loaded->tokenizer);
    batch.capacity = WINDOW_BATCHES * answerer->engine_rows * loaded->device->replicas;
    batch.slots = NEW(Slot, batch.capacity);
    batch.input = prompt_file_open(flags->data, &flags->reading);
    if (!batch.input) return false;
    batch.output.has_samples = answerer->samples > 1;
    batch.output.has_reasoning = batch.uses_template && model_reasons(loaded->tokenizer);
    if (!answer_file_open(&batch.output, flags->output, flags->columns)) return false;

    survive_closed_pipes(true);
    if (loaded->device->hosts == 1) interrupts_catch();
    double started_at = seconds_now();
    bool ok = answer_all(&batch);
    if (!ok) write_what_is_done(&batch);
    bool has_replies = batch.written > batch.errors;
    if (!has_replies && !batch.output.writer.file.error)
        return ok ? fail("no row of %s has a reply", flags->data) : false;
    if (!record_writer_commit(&batch.output.writer)) return false;
    note_outcome(&batch);
    json_object_set_new(summary, "output", json_from_path(flags->output));
    json_object_set_new(summary, "rows", json_integer(batch.written));
    json_object_set_new(summary, "errors", json_integer(batch.errors));
    json_object_set_new(summary, "tokens", json_integer(batch.tokens));
    json_object_set_new(summary, "seconds", json_real(seconds_now() - started_at));
    return ok;
}
