// The members that OpenAI, vLLM and llama.cpp know, and that would change a reply in a way that this server can't.
// Clients often send them with values that ask for nothing, which is fine. Any other value is refused by name.
#include "server/request/members.h"
#include "server/request/parts.h"

typedef struct {
    const char *name;
    const char *neutral; // the values that ask for nothing, in JSON, besides null, "", [] and {}
    const char *advice;  // may be NULL
} Unsupported;

#define USE_TOOLS "use tools and tool_choice"
#define USE_SCHEMA "use response_format with a JSON schema"
#define NO_STATE "this server stores nothing, so send the whole conversation each time"

static const Unsupported ON_ANY_ROUTE[] = {
    // OpenAI's
    {"audio", "", NULL},
    {"modalities", "[\"text\"]", NULL},
    {"functions", "", USE_TOOLS},
    {"function_call", "\"none\", \"auto\"", USE_TOOLS},
    {"suffix", "", NULL},
    {"verbosity", "\"medium\"", NULL},
    {"web_search_options", "", NULL},
    {"previous_response_id", "", NO_STATE},
    {"conversation", "", NO_STATE},
    {"background", "false", NO_STATE},
    {"context_management", "", "use \"truncation\": \"auto\""},
    // vLLM's
    {"use_beam_search", "false", NULL},
    {"num_beams", "1", NULL},
    {"length_penalty", "1", NULL},
    {"no_repeat_ngram_size", "0", NULL},
    {"min_tokens", "0", NULL},
    {"ignore_eos", "false", "ban the end token with logit_bias"},
    {"stop_token_ids", "", "use stop"},
    {"include_stop_str_in_output", "false", NULL},
    {"allowed_token_ids", "", NULL},
    {"bad_words", "", NULL},
    {"logits_processors", "", NULL},
    {"guided_regex", "", USE_SCHEMA},
    {"guided_grammar", "", USE_SCHEMA},
    {"guided_whitespace_pattern", "", NULL},
    {"structural_tag", "", USE_TOOLS},
    {"truncate_prompt_tokens", "", "a chat may use \"truncation\": \"auto\""},
    {"prompt_logprobs", "", "use /v1/completions with echo and logprobs"},
    {"prompt_embeds", "", NULL},
    {"return_token_ids", "false", NULL},
    {"return_tokens_as_token_ids", "false", NULL},
    {"include_reasoning", "true", NULL},
    {"thinking_token_budget", "-1", NULL},
    {"chat_template", "", NULL},
    {"documents", "", "put them in chat_template_kwargs"},
    {"cache_salt", "", "all clients share one cache"},
    // llama.cpp's. Settings such as mirostat_tau and dry_base do nothing unless one of these turns them on.
    {"grammar", "", USE_SCHEMA},
    {"mirostat", "0, false", NULL},
    {"mirostat_mode", "0", NULL},
    {"typical_p", "1", NULL},
    {"typ_p", "1", NULL},
    {"tfs_z", "1", NULL},
    {"top_a", "0", NULL},
    {"top_n_sigma", "-1, 0", NULL},
    {"dynatemp_range", "0", NULL},
    {"xtc_probability", "0", NULL},
    {"dry_multiplier", "0", NULL},
    {"adaptive_target", "-1", NULL},
    {"min_keep", "0, 1", NULL},
    {"samplers", "", NULL},
    {"n_probs", "0", "use logprobs"},
    {"post_sampling_probs", "false", NULL},
    {"return_tokens", "false", NULL},
    {"n_cmpl", "1", "use n"},
    {"n_keep", "0", NULL},
    {"n_indent", "0", NULL},
    {"t_max_predict_ms", "-1, 0", NULL},
    {"reasoning_budget", "-1", NULL},
    {"lora", "", NULL},
};

static const Unsupported ON_COMPLETIONS[] = {
    {"tools", "", "use /v1/chat/completions"},
    {"tool_choice", "\"none\", \"auto\"", "use /v1/chat/completions"},
    {"add_special_tokens", "true", "send token ids"},
};

static const Unsupported ON_CHATS[] = {{"add_special_tokens", "false", "the chat template adds them"}};

static bool is_neutral(const json_t *value, const char *neutral) {
    bool can_be_empty = json_is_string(value) || json_is_array(value) || json_is_object(value);
    if (can_be_empty && json_string_length(value) + json_array_size(value) + json_object_size(value) == 0) return true;
    AUTO_FREE char *text = format_string("[%s]", neutral);
    AUTO_JSON json_t *values = json_loads(text, 0, NULL);
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *other = json_array_get(values, i);
        bool are_numbers = json_is_number(value) && json_is_number(other); // so that 1.0 is 1
        if (are_numbers ? json_number_value(value) == json_number_value(other) : json_equal(value, other)) return true;
    }
    return false;
}

static bool check_members(Request *request, const Unsupported *members, int count) {
    for (int i = 0; i < count; i++) {
        const json_t *value = request_member(request, members[i].name);
        if (!value || is_neutral(value, members[i].neutral)) continue;
        request->error_code = "unsupported_parameter";
        if (members[i].advice) return fail("%s is not supported: %s", members[i].name, members[i].advice);
        return fail("%s is not supported", members[i].name);
    }
    return true;
}

bool request_check_supported(Request *request) {
    if (!check_members(request, ON_ANY_ROUTE, COUNT_OF(ON_ANY_ROUTE))) return false;
    double best_of = json_number_value(request_member(request, "best_of"));
    if (best_of > (double)request->samples) return fail("best_of is not supported");
    if (request->api == API_COMPLETIONS) return check_members(request, ON_COMPLETIONS, COUNT_OF(ON_COMPLETIONS));
    return check_members(request, ON_CHATS, COUNT_OF(ON_CHATS));
}
