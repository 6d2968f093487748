#include "chat/history.h"

#include "chat/conversation.h"
#include "chat/reply.h"

struct Turn {
    Text question;
    Ints reply; // as generated, so that the cache still matches
};

static void forget_oldest(Dialogue *dialogue, size_t count) {
    for (size_t i = 0; i < count; i++) {
        text_free(&dialogue->turns.items[i].question);
        ints_free(&dialogue->turns.items[i].reply);
    }
    dialogue->turns.count -= count;
    if (count)
        memmove(dialogue->turns.items, dialogue->turns.items + count, dialogue->turns.count * sizeof(struct Turn));
}

void dialogue_clear(Dialogue *dialogue) {
    forget_oldest(dialogue, dialogue->turns.count);
    free(dialogue->turns.items);
    *dialogue = (Dialogue){dialogue->tokenizer, dialogue->system, dialogue->context, {0}};
}

// The system message goes with whichever turn comes first.
static bool render_from(const Dialogue *dialogue, size_t first, Slice question, Ints *prompt) {
    const Tokenizer *tokenizer = dialogue->tokenizer;
    const char *system = dialogue->system;
    prompt->count = 0;

    for (size_t i = first; i < dialogue->turns.count; i++) {
        const struct Turn *turn = &dialogue->turns.items[i];
        if (!render_question(tokenizer, system, text_slice(&turn->question), prompt)) return false;
        ints_append(prompt, turn->reply.items, turn->reply.count);
        if (!render_end_of_reply(tokenizer, prompt)) return false;
    }
    return render_question(tokenizer, system, question, prompt);
}

// The fewest turns to forget are found by halving, as a client may send thousands.
bool dialogue_ask(Dialogue *dialogue, Slice question, int64_t room, Ints *prompt, size_t *forgotten) {
    size_t least = 0, most = dialogue->turns.count;
    for (*forgotten = 0;; *forgotten = (least + most) / 2) {
        if (!render_from(dialogue, *forgotten, question, prompt)) return false;
        if (least == most) break;
        if ((int64_t)prompt->count + room > dialogue->context)
            least = *forgotten + 1;
        else if (*forgotten == least)
            break;
        else
            most = *forgotten;
    }
    if ((int64_t)prompt->count >= dialogue->context)
        return fail("the message takes %zu tokens, and the model's context is %lld", prompt->count,
                    (long long)dialogue->context);
    forget_oldest(dialogue, *forgotten);
    return true;
}

void dialogue_record(Dialogue *dialogue, Slice question, const int32_t *reply, size_t count) {
    struct Turn turn = {0};
    text_append(&turn.question, question.data, question.size);
    ints_append(&turn.reply, reply, count);
    PUSH(&dialogue->turns, turn);
}

bool dialogue_record_text(Dialogue *dialogue, Slice question, Slice reply) {
    AUTO(ints_free) Ints ids = {0};
    if (!reply_tokens(dialogue->tokenizer, reply, &ids)) return false;
    dialogue_record(dialogue, question, ids.items, ids.count);
    return true;
}
