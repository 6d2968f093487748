// A request to /v1/responses says what a chat's does, in other shapes. This file gives its body a chat's "messages" and
// "tools". The readers of the other members know both routes' names.
//
// A chat's assistant message is here up to three kinds of item in a row: reasoning, a message, and function calls.
#include "server/json_output.h"
#include "server/request/members.h"
#include "server/request/parts.h"

// The text of a string, or of a list of parts such as {"type": "input_text", "text": "Hi"}. NULL and an error.
static json_t *join_parts(json_t *content) {
    if (json_is_string(content)) return json_incref(content);
    if (!json_is_array(content)) return fail_null("its content must be a string or a list of parts");
    AUTO(text_free) Text text = {0};
    for (size_t i = 0; i < json_array_size(content); i++) {
        const json_t *part = json_array_get(content, i);
        const char *type = json_text(part, "type");
        Slice words = json_slice(json_object_get(part, strcmp(type, "refusal") == 0 ? "refusal" : "text"));
        if (!words.data) return fail_null("a part has the type \"%.40s\", and only text is supported", type);
        text_append(&text, words.data, words.size);
    }
    return json_stringn(text_slice(&text).data, text.count);
}

static json_t *add_message(json_t *messages, const char *role) {
    json_t *message = json_pack("{s:s}", "role", role);
    json_array_append_new(messages, message);
    return message;
}

// The assistant's message that the last items began, unless it already has that member or calls. Otherwise a new one.
static json_t *reply_without(json_t *messages, const char *member) {
    json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    bool is_reply = json_is_text(json_object_get(last, "role"), "assistant");
    bool is_closed = member && (json_object_get(last, member) || json_object_get(last, "tool_calls"));
    return is_reply && !is_closed ? last : add_message(messages, "assistant");
}

static bool set_text(json_t *message, const char *member, json_t *content) {
    json_t *text = join_parts(content);
    return text && json_object_set_new(message, member, text) == 0;
}

static bool add_message_item(json_t *messages, const json_t *item) {
    const char *role = json_text(item, "role");
    json_t *message = strcmp(role, "assistant") == 0 ? reply_without(messages, "content") : add_message(messages, role);
    return set_text(message, "content", json_object_get(item, "content"));
}

static bool add_reasoning(json_t *messages, const json_t *item) {
    json_t *parts = json_object_get(item, "content");
    if (!json_array_size(parts)) parts = json_object_get(item, "summary");
    return !json_array_size(parts) || set_text(reply_without(messages, "content"), "reasoning_content", parts);
}

static bool add_call(json_t *messages, const json_t *item) {
    json_t *reply = reply_without(messages, NULL);
    if (!json_object_get(reply, "tool_calls")) json_object_set_new(reply, "tool_calls", json_array());
    json_t *function =
        json_pack("{s:s, s:O?}", "name", json_text(item, "name"), "arguments", json_object_get(item, "arguments"));
    json_t *call =
        json_pack("{s:s, s:s, s:o}", "id", json_text(item, "call_id"), "type", "function", "function", function);
    return json_array_append_new(json_object_get(reply, "tool_calls"), call) == 0;
}

static bool add_result(json_t *messages, const json_t *item) {
    json_t *message = add_message(messages, "tool");
    json_object_set_new(message, "tool_call_id", json_string(json_text(item, "call_id")));
    return set_text(message, "content", json_object_get(item, "output"));
}

static bool add_item(json_t *messages, const json_t *item) {
    const char *type = json_text(item, "type");
    if (!*type && !json_object_get(item, "role") && json_object_get(item, "id")) type = "item_reference";
    if (!*type || strcmp(type, "message") == 0) return add_message_item(messages, item);
    if (strcmp(type, "reasoning") == 0) return add_reasoning(messages, item);
    if (strcmp(type, "function_call") == 0) return add_call(messages, item);
    if (strcmp(type, "function_call_output") == 0) return add_result(messages, item);
    if (strcmp(type, "item_reference") == 0)
        return fail("this server stores nothing, so send the item itself: a client does that if store is false");
    return fail("items of the type \"%.40s\" are not supported", type);
}

static bool read_input(Request *request) {
    json_t *messages = json_array();
    json_object_set_new(request->body, "messages", messages);
    json_t *instructions = request_member(request, "instructions");
    if (instructions && !json_is_string(instructions)) return fail("instructions must be a string");
    if (json_string_length(instructions)) json_object_set(add_message(messages, "system"), "content", instructions);

    json_t *input = request_member(request, "input");
    if (json_is_string(input)) return set_text(add_message(messages, "user"), "content", input);
    if (!json_array_size(input)) return fail("input must be a string, or a list of at least one item");
    for (size_t i = 0; i < json_array_size(input); i++)
        if (!add_item(messages, json_array_get(input, i))) return fail_in("input[%zu]", i);
    for (size_t i = 0; i < json_array_size(messages); i++) { // reasoning that no message followed
        json_t *message = json_array_get(messages, i);
        if (!json_object_get(message, "content") && !json_object_get(message, "tool_calls"))
            json_object_set_new(message, "content", json_string(""));
    }
    return true;
}

// Here a function's members lie beside "type", and templates expect them under "function".
static void nest_functions(json_t *tools) {
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = json_array_get(tools, i);
        if (!json_is_text(json_object_get(tool, "type"), "function") || json_object_get(tool, "function")) continue;
        json_t *function = json_copy(tool);
        json_object_del(function, "type");
        json_array_set_new(tools, i, json_pack("{s:s, s:o}", "type", "function", "function", function));
    }
}

// Nothing else that can be included exists here, and reasoning is sent as it is.
static void read_include(Request *request) {
    const json_t *include = request_member(request, "include");
    bool wants_logprobs = json_number_value(request_member(request, "top_logprobs")) > 0;
    for (size_t i = 0; i < json_array_size(include); i++)
        if (json_is_text(json_array_get(include, i), "message.output_text.logprobs")) wants_logprobs = true;
    if (wants_logprobs) json_object_set_new(request->body, "logprobs", json_true());
}

// They are kept as text, which takes far less memory.
static void keep_settings(Request *request) {
    static const char defaults[] =
        "{\"instructions\": null, \"max_output_tokens\": null, \"metadata\": {}, \"parallel_tool_calls\": true,"
        " \"reasoning\": null, \"text\": {\"format\": {\"type\": \"text\"}}, \"tool_choice\": \"auto\", \"tools\": [],"
        " \"truncation\": \"disabled\"}";
    AUTO_JSON json_t *settings = json_loads(defaults, 0, NULL);
    const char *name;
    const json_t *value;
    json_object_foreach(settings, name, value) {
        json_t *given = json_object_get(request->body, name);
        if (given && !json_is_null(given)) json_object_set(settings, name, given);
    }
    append_json(settings, &request->settings_json);
}

bool request_read_responses_input(Request *request) {
    if (request_member(request, "prompt")) return fail("prompt is not supported: this server stores no prompts");
    if (request_member(request, "messages")) return fail("this route takes input, and /v1/chat/completions messages");
    keep_settings(request);
    nest_functions(request_member(request, "tools"));
    read_include(request);
    return read_input(request);
}
