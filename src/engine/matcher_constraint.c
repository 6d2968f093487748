// A matcher behind the engine's callbacks.
#include "engine/matcher_constraint.h"

#include "os/progress.h"

// The reply only says that it was cut short, so the cause goes to the log.
static void note_limit(void) { note("A reply ends early: %s", error_message()); }

static Allowed fill_mask(void *matcher, uint32_t *mask, int64_t vocab_size) {
    MaskResult result = matcher_fill_mask(matcher, mask, vocab_size);
    if (result == MASK_FAILED) note_limit();
    if (!matcher_is_complete(matcher)) return ALLOW_MASK;
    return result == MASK_ALL ? ALLOW_ANY : ALLOW_MASK_OR_END;
}

// The mask allowed the token, so this can fail only at a limit. The reply is then out of step, and must not go on.
static void accept_token(void *matcher, int32_t token) {
    if (matcher_accept_token(matcher, token)) return;
    note_limit();
    matcher_stop(matcher);
}

static void end_reply(void *matcher) { matcher_stop(matcher); }

Constraint matcher_constraint(Matcher *matcher) {
    return (Constraint){.fill_mask = fill_mask, .accept = accept_token, .end = end_reply, .state = matcher};
}
