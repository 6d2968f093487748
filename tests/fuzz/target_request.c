// The body of a request to the server, for both routes.
#include "fuzz/fuzz.h"
#include "server/request.h"
#include "server/stops.h"

enum { CONTEXT = 96 };

static void check_request(const Request *request) {
    REQUIRE(request->prompts.count && request->samples * request->prompts.count <= MAX_CHOICES);
    for (size_t prompt = 0; prompt < request->prompts.count; prompt++) {
        const Ints *ids = &request->prompts.items[prompt];
        REQUIRE(ids->count && ids->count <= CONTEXT);
        for (size_t i = 0; i < ids->count; i++)
            REQUIRE(ids->items[i] >= 0 && ids->items[i] < tokenizer_size(byte_tokenizer()));
    }
    // Whatever the stop strings are, the filter must give a prefix of the text.
    StopFilter filter = {.stops = request->stops, .count = request->stop_count};
    AUTO(text_free) Text reply = {0};
    if (!stop_filter_add(&filter, slice_of("the Al"), &reply)) stop_filter_add(&filter, slice_of("ice:\n"), &reply);
    stop_filter_finish(&filter, &reply);
    REQUIRE(starts_with("the Alice:\n", text_slice(&reply).data));
}

static bool read_request(Slice body, bool is_chat) {
    ServedModel served = {.name = "fuzz",
                          .tokenizer = byte_tokenizer(),
                          .format = chat_format_of(byte_tokenizer()),
                          .context = CONTEXT,
                          .sampling = {.temperature = 1, .top_p = 1},
                          .max_tokens = 16};
    AUTO(request_free) Request request = {0};
    bool ok = request_read(&request, &served, body, is_chat);
    if (ok) check_request(&request);
    return ok;
}

bool fuzz_request(Slice input) {
    bool as_chat = read_request(input, true);
    bool as_text = read_request(input, false);
    return as_chat || as_text;
}
