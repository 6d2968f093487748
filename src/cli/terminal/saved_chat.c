// Writes a session's transcript, and makes a session of one.
#include "cli/terminal/saved_chat.h"

#include "chat/conversation_json.h"
#include "chat/reply.h"

static bool is_own_file(const Session *session, const char *path) {
    for (size_t i = 0; i < session->own_files.count; i++)
        if (strcmp(session->own_files.items[i], path) == 0) return true;
    return false;
}

bool save_chat(Session *session, const char *path) {
    if (json_array_size(session->transcript) == 0) return fail("there is nothing to save yet");
    if (file_size(path) >= 0 && !is_own_file(session, path))
        return fail("%s exists already: choose another name", path);
    json_t *messages = json_array();
    Slice system = session_system(session);
    if (system.data)
        json_array_append_new(messages,
                              json_pack("{s:s, s:o}", "role", "system", "content", json_from_path(system.data)));
    json_array_extend(messages, session->transcript);
    AUTO_JSON json_t *document = json_pack("{s:o}", "messages", messages);
    if (!json_save(path, document)) return false;
    PUSH(&session->own_files, format_string("%s", path));
    return true;
}

// A chat here has only text, and its next message is the user's.
static bool read_turns(const json_t *messages, const Tokenizer *tokenizer, Conversation *conversation) {
    AUTO(conversation_free) Conversation given = {0};
    if (!json_is_array(messages)) return fail("it has no list of \"messages\"");
    if (!conversation_from_json(messages, &given)) return false;
    size_t misplaced;
    if (!conversation_alternates(&given, &misplaced))
        return fail("message %zu is out of turn: the user and the assistant must take turns", misplaced + 1);
    if (given.messages.items[given.messages.count - 1].role != ROLE_ASSISTANT)
        return fail("its last message has no reply");

    for (size_t i = 0; i < given.messages.count; i++) {
        const Message *message = &given.messages.items[i];
        if (message->parts.count > 0 || json_object_get(message->fields, "tool_calls"))
            return fail("message %zu is more than text", i + 1);
        if (message->role == ROLE_ASSISTANT)
            conversation_add_shown_reply(conversation, tokenizer, text_slice(&message->content));
        else
            conversation_add(conversation, message->role, text_slice(&message->content));
    }
    return true;
}

bool load_chat(Session *session, const char *path) {
    AUTO_JSON json_t *document = json_read_object(path);
    if (!document) return false;
    json_t *messages = json_member(document, "messages");
    AUTO(conversation_free) Conversation loaded = {0};
    if (!read_turns(messages, session->format.tokenizer, &loaded)) return fail_in("%s", path);

    json_array_clear(session->transcript);
    for (size_t i = conversation_first_turn(&loaded); i < json_array_size(messages); i++)
        json_array_append(session->transcript, json_array_get(messages, i));
    conversation_free(&session->conversation);
    session->conversation = loaded;
    loaded = (Conversation){0};
    PUSH(&session->own_files, format_string("%s", path));
    return true;
}
