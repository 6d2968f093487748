// A small state machine. Each state takes what it can from the held text, and either waits for more or moves on.
#include "chat/reasoning.h"

#include "chat/marks.h"

enum { PROMPT_TAIL_TOKENS = 16 }; // enough for a mark that is spelled byte by byte, and the white space after it

bool model_reasons(const Tokenizer *tokenizer) {
    if (tokenizer_added_named(tokenizer, REASONING_CLOSE) >= 0) return true;
    const char *template = tokenizer->chat_template;
    return template && (strstr(template, REASONING_OPEN) || strstr(template, REASONING_CLOSE));
}

bool ends_inside_reasoning(Slice reply) {
    bool opens = match_mark(trim_start(reply), slice_of(REASONING_OPEN)) == MARK_WHOLE;
    return opens && !memmem(reply.data, reply.size, REASONING_CLOSE, strlen(REASONING_CLOSE));
}

static bool ends_with_mark(Slice text, const char *mark) {
    size_t size = strlen(mark);
    return text.size >= size && slice_equal(slice_from(text, text.size - size), slice_of(mark));
}

ReasoningSplitter reasoning_splitter_for(const Tokenizer *tokenizer, const Ints *prompt, Slice prefilled) {
    if (!model_reasons(tokenizer)) return (ReasoningSplitter){.state = IN_ANSWER};
    if (prefilled.size)
        return (ReasoningSplitter){.state = ends_inside_reasoning(prefilled) ? IN_REASONING : IN_ANSWER};

    size_t tail_size = MIN(prompt->count, PROMPT_TAIL_TOKENS);
    AUTO(text_free) Text tail = {0};
    tokenizer_decode(tokenizer, prompt->items + prompt->count - tail_size, tail_size, &tail);
    Slice words = trim_end(text_slice(&tail));
    if (ends_with_mark(words, REASONING_OPEN)) return (ReasoningSplitter){.state = REASONING_OPENED};
    if (ends_with_mark(words, REASONING_CLOSE)) return (ReasoningSplitter){.state = AFTER_REASONING};
    return (ReasoningSplitter){.state = BEFORE_REASONING};
}

static void look_for_opening(ReasoningSplitter *splitter) {
    Slice words = trim_start(text_slice(&splitter->held));
    MarkMatch match = match_mark(words, slice_of(REASONING_OPEN));
    if (match == MARK_ABSENT) splitter->state = IN_ANSWER;
    if (match != MARK_WHOLE) return;
    keep_only(&splitter->held, slice_from(words, strlen(REASONING_OPEN)));
    splitter->state = REASONING_OPENED;
}

static void skip_white_space(ReasoningSplitter *splitter, ReasoningState next) {
    keep_only(&splitter->held, trim_start(text_slice(&splitter->held)));
    if (splitter->held.count) splitter->state = next;
}

static void take_reasoning(ReasoningSplitter *splitter, Text *reasoning) {
    Slice held = text_slice(&splitter->held);
    Slice mark = slice_of(REASONING_CLOSE);
    size_t mark_at = 0; // at the latest, the mark may begin where the text ends
    while (match_mark(slice_from(held, mark_at), mark) == MARK_ABSENT) mark_at++;
    Slice words = trim_end((Slice){held.data, mark_at});
    text_append(reasoning, words.data, words.size);

    bool is_closed = match_mark(slice_from(held, mark_at), mark) == MARK_WHOLE;
    text_remove_front(&splitter->held, is_closed ? mark_at + mark.size : words.size);
    if (is_closed) splitter->state = AFTER_REASONING;
}

static void release_held(ReasoningSplitter *splitter, Text *out) {
    text_append(out, text_slice(&splitter->held).data, splitter->held.count);
    text_free(&splitter->held);
}

void reasoning_add(ReasoningSplitter *splitter, Slice piece, Text *reasoning, Text *answer) {
    text_append(&splitter->held, piece.data, piece.size);
    if (splitter->state == BEFORE_REASONING) look_for_opening(splitter);
    if (splitter->state == REASONING_OPENED) skip_white_space(splitter, IN_REASONING);
    if (splitter->state == IN_REASONING) take_reasoning(splitter, reasoning);
    if (splitter->state == AFTER_REASONING) skip_white_space(splitter, IN_ANSWER);
    if (splitter->state == IN_ANSWER) release_held(splitter, answer);
}

void reasoning_finish(ReasoningSplitter *splitter, Text *reasoning, Text *answer) {
    release_held(splitter, splitter->state == IN_REASONING ? reasoning : answer);
}
