#include "tokenizer/chat_template.h"

// A system message is joined to the first user message, as in conversation.c.
#define JOIN_SYSTEM                                                                                                    \
    "{% set system = messages[0]['content'] + '\\n\\n' if messages[0]['role'] == 'system' else '' %}{{ bos_token }}"   \
    "{% for message in messages if message['role'] != 'system' %}"                                                     \
    "{% set text = (system if loop.first else '') + message['content'] %}{% if message['role'] == 'user' %}"

static const char NANOCHAT_TEMPLATE[] =
    JOIN_SYSTEM "{{ '<|user_start|>' + text + '<|user_end|>' }}{% else %}"
                "{{ '<|assistant_start|>' + text + '<|assistant_end|>' }}{% endif %}{% endfor %}"
                "{% if add_generation_prompt %}{{ '<|assistant_start|>' }}{% endif %}";

static const char PLAIN_TEMPLATE[] = JOIN_SYSTEM "{{ 'User: ' + text + '\\n' }}{% else %}"
                                                 "{{ 'Assistant:\\n' + text + eos_token }}{% endif %}{% endfor %}"
                                                 "{% if add_generation_prompt %}{{ 'Assistant:\\n' }}{% endif %}";

// ChatML's usual template, as skeleton_of leaves it, with the default system message's clause apart.
static const char CHATML_LOOP[] = "{%formessageinmessages%}";
static const char CHATML_DEFAULT[] =
    "{%ifloop.firstandmessages[0][role]!=system%}{{<|im_start|>system\n<|im_end|>\n}}{%endif%}";
static const char CHATML_REST[] = "{{<|im_start|>message[role]\nmessage[content]<|im_end|>\n}}{%endfor%}"
                                  "{%ifadd_generation_prompt%}{{<|im_start|>assistant\n}}{%endif%}";

// Leaves out `omitted`, and the spaces, quotes and plus signs that templates differ in.
static void skeleton_of(const char *text, Slice omitted, Text *out) {
    text_add(out, "");
    for (const char *at = text; *at; at++) {
        if (at >= omitted.data && at < omitted.data + omitted.size) continue;
        bool is_escaped_newline = starts_with(at, "\\n");
        if (!strchr(" '\"+", *at)) text_append(out, is_escaped_newline ? "\n" : at, 1);
        at += is_escaped_newline;
    }
}

static bool recognise_chatml(Tokenizer *tokenizer) {
    static const char opening[] = "<|im_start|>system\n";
    const char *begin = strstr(tokenizer->chat_template, opening), *end = begin ? strstr(begin, "<|im_end|>") : NULL;
    Slice system = end ? (Slice){begin + strlen(opening), (size_t)(end - begin) - strlen(opening)}
                       : (Slice){tokenizer->chat_template, 0};
    AUTO(text_free) Text skeleton = {0};
    skeleton_of(tokenizer->chat_template, system, &skeleton);
    AUTO_FREE char *expected = format_string("%s%s%s", CHATML_LOOP, end ? CHATML_DEFAULT : "", CHATML_REST);
    if (strcmp(skeleton.items, expected) != 0 || memchr(system.data, '\\', system.size)) return false;
    if (end) tokenizer->default_system = duplicate(system.data, system.size);
    return true;
}

void choose_chat_style(Tokenizer *tokenizer) {
    int32_t *special = tokenizer->special;
    int32_t start = tokenizer_special_named(tokenizer, "<|im_start|>"),
            end = tokenizer_special_named(tokenizer, "<|im_end|>");
    if (special[TOKEN_USER_START] >= 0) {
        tokenizer->chat_style = CHAT_NANOCHAT;
    } else if (start >= 0 && end >= 0 && (!tokenizer->chat_template || recognise_chatml(tokenizer))) {
        tokenizer->chat_style = CHAT_CHATML;
        special[TOKEN_ASSISTANT_START] = start;
        special[TOKEN_ASSISTANT_END] = end;
    } else if (!tokenizer->chat_template || !strcmp(tokenizer->chat_template, PLAIN_TEMPLATE)) {
        tokenizer->chat_style = CHAT_PLAIN;
        special[TOKEN_ASSISTANT_END] = special[TOKEN_BOS];
    } else {
        tokenizer->chat_style = CHAT_UNKNOWN;
    }
}

const char *chat_template_of(const Tokenizer *tokenizer) {
    static const char chatml[] =
        "{% for message in messages %}{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + "
        "'<|im_end|>\\n' }}{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";
    static const char *const ours[] = {[CHAT_NANOCHAT] = NANOCHAT_TEMPLATE,
                                       [CHAT_CHATML] = chatml,
                                       [CHAT_PLAIN] = PLAIN_TEMPLATE,
                                       [CHAT_UNKNOWN] = NULL};
    return tokenizer->chat_template ? tokenizer->chat_template : ours[tokenizer->chat_style];
}
