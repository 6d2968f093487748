// Only an example's tokens are kept. The model is prompted with those, and people are shown their text.
#include "train/packed/prompts.h"

#include "chat/chat.h"

// The prompt for a question of one letter. What another prompt has in common with it is the template's own.
static Ints render_frame(const Tokenizer *tokenizer) {
    AUTO(conversation_free) Conversation conversation = {0};
    conversation_add(&conversation, ROLE_USER, slice_of("x"));
    ChatFormat format = chat_format_of(tokenizer);
    Ints ids = {0};
    if (!chat_render(&format, &conversation, (RenderOptions){.add_generation_prompt = true}, &ids, NULL)) ids.count = 0;
    return ids;
}

static json_t *message_of(const char *role, const Tokenizer *tokenizer, const int32_t *ids, size_t count) {
    AUTO(text_free) Text text = {0};
    tokenizer_decode(tokenizer, ids, count, &text);
    return json_pack("{s:s, s:s%}", "role", role, "content", text_slice(&text).data, text.count);
}

static json_t *problem_of(Sequence sequence, const Ints *frame, const Tokenizer *tokenizer) {
    AUTO_FREE int32_t *ids = NEW(int32_t, sequence.size);
    for (int32_t t = 0; t < sequence.size; t++) ids[t] = masked_token_id(sequence.tokens[t]);
    size_t reply = (size_t)sequence.size;
    while (reply > 1 && masked_token_loss_mask(sequence.tokens[reply - 1])) reply--;
    size_t reply_end = reply;
    while (reply_end < (size_t)sequence.size && !tokenizer_token(tokenizer, ids[reply_end]).is_special) reply_end++;

    size_t begin = 0, end = reply;
    while (begin < MIN(end, frame->count) && ids[begin] == frame->items[begin]) begin++;
    for (size_t at = frame->count; at > begin && end > begin && ids[end - 1] == frame->items[at - 1]; at--) end--;
    json_t *question = message_of("user", tokenizer, ids + begin, end - begin);
    json_t *answer = message_of("assistant", tokenizer, ids + reply, reply_end - reply);
    return json_pack("{s:o, s:[o, o]}", "ids", json_from_ids(ids, reply), "messages", question, answer);
}

json_t *prompts_of_examples(const ExampleList *examples, size_t count, const Tokenizer *tokenizer) {
    AUTO(ints_free) Ints frame = render_frame(tokenizer);
    json_t *problems = json_array();
    for (size_t i = 0; i < count; i++) {
        const Example *example = &examples->items[i * examples->count / count];
        json_array_append_new(problems, problem_of(example->sequences[CHOSEN], &frame, tokenizer));
    }
    return problems;
}
