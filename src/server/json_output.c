// Serializes JSON into a Text.
#include "server/json_output.h"

enum { FLOAT_DIGITS = 9 }; // enough to tell any two f32 apart

static int append_bytes(const char *bytes, size_t size, void *out) {
    text_append(out, bytes, size);
    return 0;
}

void append_json(const json_t *value, Text *out) {
    json_dump_callback(value, append_bytes, out, JSON_COMPACT | JSON_REAL_PRECISION(FLOAT_DIGITS));
}

void append_event(const json_t *value, Text *out) {
    text_add(out, "data: ");
    append_json(value, out);
    text_add(out, "\n\n");
}

json_t *take_unsent(const Text *text, size_t *sent) {
    json_t *string = json_stringn(text_slice(text).data + *sent, text->count - *sent);
    *sent = text->count;
    return string;
}

json_t *error_object(int status, const char *message, const char *member, const char *code) {
    const char *type = status < STATUS_INTERNAL_ERROR ? "invalid_request_error" : "server_error";
    json_t *error = json_object();
    json_object_set_new(error, "message", json_from_path(message)); // it may quote bytes that are not UTF-8
    json_object_set_new(error, "type", json_string(type));
    json_object_set_new(error, "param", member ? json_string(member) : json_null());
    json_object_set_new(error, "code", code ? json_string(code) : json_null());
    return json_pack("{s:o}", "error", error);
}
