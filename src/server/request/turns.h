// A chat template gets the messages in the order that they came. But clients send roles in any order, and many formats
// need strict turns. For those, all system messages are joined into one, and so are neighbours with the same role.
#pragma once

#include "chat/chat.h"

void arrange_turns(Conversation *conversation, const ChatFormat *format);
