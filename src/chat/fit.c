// Shortens prompts: by whole turns for a chat, and by tokens for a benchmark.
#include "chat/fit.h"

// A turn is a user's message and all that follows it, up to the next one.
static size_t count_turns(const Conversation *conversation) {
    size_t turns = 0;
    for (size_t i = 0; i < conversation->messages.count; i++)
        if (conversation->messages.items[i].role == ROLE_USER) turns++;
    return turns;
}

static size_t messages_in_oldest(const Conversation *conversation, size_t turns) {
    if (!turns) return 0;
    size_t first = conversation_first_turn(conversation);
    size_t end = first;
    for (size_t begun = 0; end < conversation->messages.count; end++) {
        if (conversation->messages.items[end].role == ROLE_USER) begun++;
        if (begun > turns) break;
    }
    return end - first;
}

static bool render_without_oldest(const Conversation *conversation, const ChatFormat *format, size_t turns,
                                  Ints *prompt) {
    size_t first = conversation_first_turn(conversation);
    size_t resume_at = first + messages_in_oldest(conversation, turns);
    Conversation kept = {.tools = conversation->tools,
                         .template_arguments = conversation->template_arguments}; // borrows
    for (size_t i = 0; i < conversation->messages.count; i++)
        if (i < first || i >= resume_at) PUSH(&kept.messages, conversation->messages.items[i]);
    prompt->count = 0;
    bool ok = chat_render(format, &kept, (RenderOptions){.add_generation_prompt = true}, prompt, NULL);
    free(kept.messages.items);
    return ok;
}

// Finds the fewest turns to drop, or all but the last if no number will do. It is a binary search, as a client may send
// thousands.
static bool count_turns_to_drop(const Conversation *conversation, const ChatFormat *format, int64_t max_tokens,
                                size_t *turns) {
    AUTO(ints_free) Ints prompt = {0};
    size_t min = 0;
    size_t max = MAX(count_turns(conversation), 1) - 1;
    while (min < max) {
        size_t middle = (min + max) / 2;
        if (!render_without_oldest(conversation, format, middle, &prompt)) return false;
        if ((int64_t)prompt.count > max_tokens)
            min = middle + 1;
        else
            max = middle;
    }
    *turns = min;
    return true;
}

// Dropping a turn changes the prompt from its start, so none of it is in the prefix cache any more. A full chat
// therefore forgets a quarter of the context at a time. The amount is counted from the start of the conversation, so a
// client that sends its whole history every time gets the same cut until that has grown by as much.
enum { FORGETTING_STEPS = 4 };

// `prompt` comes with the whole conversation's tokens, and leaves with those that are kept.
static bool forget_turns(const Conversation *conversation, const ChatFormat *format, int64_t context,
                         int64_t max_tokens, Ints *prompt, size_t *dropped) {
    int64_t all_tokens = (int64_t)prompt->count;
    int64_t to_forget = round_up(all_tokens - max_tokens, divide_up(context, FORGETTING_STEPS));
    if (!count_turns_to_drop(conversation, format, all_tokens - to_forget, dropped)) return false;
    if (!render_without_oldest(conversation, format, *dropped, prompt)) return false;
    if (*dropped == 0 || (int64_t)prompt->count >= max_tokens / 2) return true;

    // The last turn to go was long, perhaps the very text that the chat is about. It stays for as long as it fits.
    if (!render_without_oldest(conversation, format, *dropped - 1, prompt)) return false;
    if ((int64_t)prompt->count > max_tokens) return render_without_oldest(conversation, format, *dropped, prompt);
    *dropped -= 1;
    return true;
}

bool conversation_fit(Conversation *conversation, const ChatFormat *format, int64_t context, int64_t reserve,
                      Ints *prompt, size_t *dropped) {
    *dropped = 0;
    if (!render_without_oldest(conversation, format, 0, prompt)) return false;
    int64_t max_tokens = context - reserve;
    bool is_too_long = (int64_t)prompt->count > max_tokens;
    if (is_too_long && !forget_turns(conversation, format, context, max_tokens, prompt, dropped)) return false;
    if ((int64_t)prompt->count >= context)
        return fail("the message takes %zu tokens, and the model's context is %lld", prompt->count, (long long)context);
    conversation_remove(conversation, conversation_first_turn(conversation),
                        messages_in_oldest(conversation, *dropped));
    return true;
}

bool render_cut_prompt(const Conversation *conversation, const ChatFormat *format, int64_t max_tokens, Ints *prompt,
                       bool *was_cut) {
    AUTO(ints_free) Ints whole = {0};
    TokenSpan header = {0};
    RenderOptions options = {.add_generation_prompt = true, .numbers_messages = true, .first_header = &header};
    if (!chat_render(format, conversation, options, &whole, NULL)) return false;

    // The user turn's header always stays. So does a system turn before it, unless that would crowd out the question.
    int64_t count = (int64_t)whole.count;
    int64_t head_end = MIN((int64_t)header.end, count);
    int64_t head_begin = count > max_tokens && head_end > max_tokens / 2 ? (int64_t)header.begin : 0;
    int64_t head_size = head_end - head_begin;
    int64_t tail_size = MIN(MAX(max_tokens - head_size, 1), count - head_end);

    prompt->count = 0;
    ints_append(prompt, whole.items + head_begin, (size_t)head_size);
    ints_append(prompt, whole.items + count - tail_size, (size_t)tail_size);
    *was_cut = prompt->count < whole.count;
    return true;
}
