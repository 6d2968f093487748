// The filter that ends streamed text at a stop string.
#include "support/support.h"

#include "server/stops.h"

// Feeds the filter each piece in turn. In `expected`, a bar follows what each piece released. Both lists end with NULL.
static void check(const char *const *stops, const char *const *pieces, const char *expected) {
    Slice slices[2];
    StopFilter filter = {.stops = slices};
    for (size_t i = 0; stops[i]; i++) {
        slices[i] = slice_of(stops[i]);
        filter.count++;
    }
    AUTO(text_free) Text out = {0};
    for (size_t i = 0; pieces[i]; i++) {
        bool met_stop = stop_filter_add(&filter, slice_of(pieces[i]), &out);
        if (met_stop) break;
        text_add(&out, "|");
    }
    stop_filter_finish(&filter, &out);
    assert_string_equal(text_slice(&out).data, expected);
}
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

TEST(text_that_only_begins_like_a_stop_arrives) {
    check(LIST("Alice:"), LIST(" Al", "ice", "!"), " ||Alice!|");
    check(LIST("Alice:"), LIST(" Alice"), " |Alice");
    check(LIST("aab"), LIST("a", "a", "a", "b", "c"), "||a|");
}

TEST(a_stop_may_lie_inside_a_token) {
    check(LIST("\n"), LIST("Why", "?\n", "No"), "Why|?");
    check(LIST("cd", "b"), LIST("abcd"), "a");
    check(LIST("abcde", "c"), LIST("ab", "c"), "|ab");
}

RUN_TESTS(ONCE(text_that_only_begins_like_a_stop_arrives), ONCE(a_stop_may_lie_inside_a_token))
