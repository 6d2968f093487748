// What commands print on standard output.
#pragma once

#include "chat/reply.h"
#include "formats/json.h"

void print_json(json_t *document); // and frees it
void print_ids(const int32_t *ids, size_t count);
bool stream_token(ReplyText *reply, int32_t token); // false once nobody is reading
void stream_end(ReplyText *reply);
