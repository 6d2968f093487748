// Turns the flags into a grammar, and gives each job a matcher of it.
#include "cli/json_replies.h"

#include "chat/reasoning.h"
#include "engine/matcher_constraint.h"
#include "formats/text_stream.h"

void json_replies_free(JsonReplies *json) {
    grammar_free(json->grammar);
    vocabulary_free(json->vocabulary);
}

void declare_json_replies(Flags *flags, JsonReplies *json) {
    flag_text(flags, "schema", &json->schema, "hold each reply to this JSON schema: a file, or the JSON itself");
    flag_switch(flags, "any-json", &json->wants_any_object, "hold each reply to a JSON object of any shape");
}

static Grammar *grammar_of_file(const char *path) {
    TextStream *stream = text_stream_open(path);
    if (!stream) return NULL;
    Slice text;
    Grammar *grammar = NULL;
    if (text_stream_peek(stream, MAX_JSON_BYTES + 1, &text)) {
        grammar = grammar_for_schema_text(text);
        if (!grammar) fail_in("%s", path);
    }
    text_stream_close(stream);
    return grammar;
}

static Grammar *grammar_of(const char *schema) {
    if (!schema) return grammar_for_json_object();
    bool is_json = schema[strspn(schema, " \t\r\n")] == '{';
    return is_json ? grammar_for_schema_text(slice_of(schema)) : grammar_of_file(schema);
}

bool json_replies_turn_on(JsonReplies *json, const char *schema, const Tokenizer *tokenizer) {
    Grammar *grammar = grammar_of(schema);
    if (!grammar) return false;
    grammar_free(json->grammar);
    json->grammar = grammar;
    json->tokenizer = tokenizer;
    if (!json->vocabulary) json->vocabulary = vocabulary_new(tokenizer);
    json->is_on = true;
    return true;
}

bool decide_json_replies(JsonReplies *json, const Tokenizer *tokenizer) {
    if (!json->schema && !json->wants_any_object) return true;
    if (json->schema && json->wants_any_object) return fail_usage("pass either --schema or --any-json");
    if (!tokenizer) return fail("replies in JSON need the model's tokenizer: name it with --tokenizer");
    return json_replies_turn_on(json, json->schema, tokenizer) || fail_in("--schema");
}

// Some templates open the model's reasoning for it. The JSON would then be taken for reasoning.
static void close_reasoning(const Tokenizer *tokenizer, Ints *prompt) {
    ReasoningSplitter splitter = reasoning_splitter_for(tokenizer, prompt, slice_of(""));
    bool is_open = splitter.state == REASONING_OPENED || splitter.state == IN_REASONING;
    if (is_open) tokenizer_encode(tokenizer, slice_of("\n" REASONING_CLOSE "\n\n"), prompt);
    text_free(&splitter.held);
}

Matcher *json_replies_constrain(const JsonReplies *json, Job *job) {
    if (!json->is_on) return NULL;
    close_reasoning(json->tokenizer, &job->tokens);
    Matcher *matcher = matcher_new(json->grammar, json->vocabulary);
    job->constraint = matcher_constraint(matcher);
    return matcher;
}

const char *json_replies_fault(const JsonReplies *json, const Job *job) {
    if (!json->is_on || job->finish == FINISH_STOP || job->finish == FINISH_CANCELLED) return NULL;
    if (job->finish == FINISH_LENGTH) return "the JSON was cut short by --max-tokens";
    if (job->finish == FINISH_CONTEXT) return "the JSON was cut short by the end of the context";
    return "the JSON was cut short: no token could be found that the schema allows next";
}
