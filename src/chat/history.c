#include "chat/history.h"

#include "chat/conversation.h"
#include "chat/reply.h"

struct Turn {
    Text question;
    Ints reply; // as generated, so that the cache still matches
};

static void forget_oldest(ChatHistory *history, size_t count) {
    for (size_t i = 0; i < count; i++) {
        text_free(&history->turns.items[i].question);
        ints_free(&history->turns.items[i].reply);
    }
    history->turns.count -= count;
    if (count) memmove(history->turns.items, history->turns.items + count, history->turns.count * sizeof(struct Turn));
}

void history_clear(ChatHistory *history) {
    forget_oldest(history, history->turns.count);
    free(history->turns.items);
    *history = (ChatHistory){history->tokenizer, history->system, history->context, {0}};
}

// The system message goes with whichever turn comes first.
static bool render_from(const ChatHistory *history, size_t first, Slice question, Ints *prompt) {
    const Tokenizer *tokenizer = history->tokenizer;
    const char *system = history->system;
    prompt->count = 0;

    for (size_t i = first; i < history->turns.count; i++) {
        const struct Turn *turn = &history->turns.items[i];
        if (!render_question(tokenizer, system, text_slice(&turn->question), prompt)) return false;
        ints_append(prompt, turn->reply.items, turn->reply.count);
        if (!render_end_of_reply(tokenizer, prompt)) return false;
    }
    return render_question(tokenizer, system, question, prompt);
}

// The fewest turns to forget are found by halving, as a client may send thousands.
bool history_ask(ChatHistory *history, Slice question, int64_t room, Ints *prompt, size_t *forgotten) {
    size_t min = 0, max = history->turns.count;
    for (*forgotten = 0;; *forgotten = (min + max) / 2) {
        if (!render_from(history, *forgotten, question, prompt)) return false;
        if (min == max) break;
        if ((int64_t)prompt->count + room > history->context)
            min = *forgotten + 1;
        else if (*forgotten == min)
            break;
        else
            max = *forgotten;
    }
    if ((int64_t)prompt->count >= history->context)
        return fail("the message takes %zu tokens, and the model's context is %lld", prompt->count,
                    (long long)history->context);
    forget_oldest(history, *forgotten);
    return true;
}

void history_record(ChatHistory *history, Slice question, const int32_t *reply, size_t count) {
    struct Turn turn = {0};
    text_append(&turn.question, question.data, question.size);
    ints_append(&turn.reply, reply, count);
    PUSH(&history->turns, turn);
}

bool history_record_text(ChatHistory *history, Slice question, Slice reply) {
    AUTO(ints_free) Ints ids = {0};
    if (!reply_tokens(history->tokenizer, reply, &ids)) return false;
    history_record(history, question, ids.items, ids.count);
    return true;
}
