// The body of a request to the server, for each route that generates. A request that is taken is also answered, by a
// model that picks at random among the tokens that its masks allow.
#include "chat/formats/formats.h"
#include "fuzz/fuzz.h"
#include "server/output/formats.h"

enum { CONTEXT = 768, MAX_REPLY = 96, MAX_MASK_WORDS = 16 };

static const char TEMPLATE_WITH_TOOLS[] =
    "{{ tools | tojson }}{% for m in messages %}[{{ m.role }}]"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content or '' }}"
    "{% for c in m.tool_calls or [] %}<c>{{ c.function.name }}:{{ c.function.arguments | tojson }}</c>{% endfor %}"
    "<|assistant_end|>{% endfor %}{% if add_generation_prompt %}[assistant]"
    "{% if enable_thinking %}<think>{% endif %}{% endif %}";

// Only nanochat's own format is recognised by its tokens, so this one is put together from the other.
static void use_template(ServedModel *served) {
    static Tokenizer tokenizer;
    tokenizer = *byte_tokenizer();
    tokenizer.chat_template = (char *)TEMPLATE_WITH_TOOLS;
    served->tokenizer = &tokenizer;
    REQUIRE(recognise_template(&tokenizer, &served->format));
    tool_syntax_free(&served->tool_syntax);
    served->tool_syntax = tool_syntax_of(&served->format);
    REQUIRE(strcmp(served->tool_syntax.opening.items, "<c>") == 0);
}

static const ServedModel *served_model(bool has_template) {
    static ServedModel models[2];
    ServedModel *served = &models[has_template];
    if (served->name) return served;
    *served = (ServedModel){.name = "fuzz",
                            .sampling = {.temperature = 1, .top_p = 1},
                            .max_chat_tokens = UNTIL_THE_END,
                            .max_text_tokens = 16};
    served_model_prepare(served, byte_tokenizer(), CONTEXT);
    if (has_template) use_template(served);
    return served;
}

static void check_request(const Request *request) {
    int32_t vocab_size = tokenizer_size(byte_tokenizer());
    REQUIRE(request->prompts.count && request->samples * request->prompts.count <= MAX_CHOICES);
    for (size_t prompt = 0; prompt < request->prompts.count; prompt++) {
        const Ints *ids = &request->prompts.items[prompt];
        REQUIRE(ids->count && ids->count <= CONTEXT);
        for (size_t i = 0; i < ids->count; i++) REQUIRE(ids->items[i] >= 0 && ids->items[i] < vocab_size);
    }
    for (size_t i = 0; i < request->biases.count; i++)
        REQUIRE(request->biases.items[i].token >= 0 && request->biases.items[i].token < vocab_size);
    // Whatever the stop strings are, the filter must give a prefix of the text.
    StopFilter filter = {.stops = request->stops, .count = request->stop_count};
    AUTO(text_free) Text reply = {0};
    if (!stop_filter_add(&filter, slice_of("the Al"), &reply)) stop_filter_add(&filter, slice_of("ice:\n"), &reply);
    stop_filter_finish(&filter, &reply);
    REQUIRE(starts_with("the Alice:\n", text_slice(&reply).data));
}

// Does the engine's part for one token.
static void sample_token(Job *job) {
    int32_t vocab_size = tokenizer_size(byte_tokenizer());
    uint32_t mask[MAX_MASK_WORDS] = {0};
    const Constraint *constraint = &job->constraint;
    Allowed allowed = constraint->fill_mask ? constraint->fill_mask(constraint->state, mask, vocab_size) : ALLOW_ANY;
    AUTO(ints_free) Ints tokens = {0};
    for (int32_t token = 0; token < vocab_size; token++)
        if (allowed == ALLOW_ANY || mask_has(mask, token)) PUSH(&tokens, token);

    bool ends = allowed != ALLOW_MASK && (!tokens.count || random_below(&job->random, 8) == 0);
    if (ends || !tokens.count || job_reply_size(job) >= MIN(job->max_tokens, MAX_REPLY)) {
        job->finish = ends ? FINISH_STOP : FINISH_LENGTH;
        job->is_done = true;
        return;
    }
    int32_t token = tokens.items[random_below(&job->random, tokens.count)];
    if (constraint->accept) constraint->accept(constraint->state, token);
    PUSH(&job->tokens, token);
    PUSH(&job->is_forced, 0);
    PUSH(&job->logprobs, (Logprobs){0});
}

static void check_json(Slice text) {
    json_error_t error;
    AUTO_JSON json_t *value = json_parse(text, JSON_ALLOW_NUL | JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, &error);
    // Jansson has limits that JSON does not.
    enum json_error_code code = json_error_code(&error);
    REQUIRE(value || code == json_error_numeric_overflow || code == json_error_null_byte_in_key ||
            json_passed_limit(&error));
}

static void answer(Completion *completion) {
    const OutputFormat *format = completion->format;
    Choice *choice = &completion->choices[0];
    choice->job.prompt_size = choice->job.tokens.count;
    choice->job.random = random_stream(choice->job.prompt_size, 0); // a request's own seed may be a fresh one
    AUTO(text_free) Text events = {0};
    format->write_start(completion, &events);
    while (!choice->ending) {
        sample_token(&choice->job);
        choice_update(choice);
        if (completion->request.streams) format->write_news(completion, 0, &events);
    }
    format->write_end(completion, &events);
    REQUIRE(!strstr(events.items, "data: \n")); // as a value that jansson could not make would give

    AUTO(text_free) Text whole = {0};
    format->write_whole(completion, &whole);
    check_json(text_slice(&whole));
    for (size_t i = 0; choice->ending == ENDED_BY_CALLS && i < choice->parser.calls.count; i++)
        check_json(text_slice(&choice->parser.calls.items[i].arguments));
}

static bool try_request(Slice body, Api api, bool has_template) {
    AUTO(completion_free) Completion completion = {0};
    if (!request_read(&completion.request, served_model(has_template), body, api)) return false;
    check_request(&completion.request);
    completion_start(&completion, api == API_RESPONSES ? &ITEMS_FORMAT : &CHOICES_FORMAT);
    answer(&completion);
    return true;
}

bool fuzz_request(Slice input) {
    bool was_taken = try_request(input, API_COMPLETIONS, false);
    for (int has_template = 0; has_template <= 1; has_template++) {
        was_taken |= try_request(input, API_CHAT, has_template);
        was_taken |= try_request(input, API_RESPONSES, has_template);
    }
    return was_taken;
}
