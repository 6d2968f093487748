#include "formats/json.h"
#include "fuzz/fuzz.h"

#define PICK(random, array) ((array)[random_below(random, COUNT_OF(array))])

static void splice(Text *text, size_t at, size_t removed, Slice added) {
    Text result = {0};
    text_append(&result, text_slice(text).data, at);
    text_append(&result, added.data, added.size);
    text_append(&result, text_slice(text).data + at + removed, text->count - at - removed);
    text_free(text);
    *text = result;
}

static Slice random_run(Random *random, Slice text) {
    size_t at = random_below(random, text.size + 1);
    return (Slice){text.data + at, random_below(random, MIN(text.size - at, 24) + 1)};
}

void mutate_bytes(Random *random, Text *input) {
    static const char *const edges[] = {"\x7F", "\x80", "\xFF", "\xFF\xFF\xFF\x7F", "\xFF\xFF\xFF\xFF", "\x01"};
    Slice all = text_slice(input), run = random_run(random, all);
    size_t at = run.data - all.data;
    Slice other = random_below(random, 2) ? slice_of(PICK(random, edges)) : (Slice){&(char){0}, 1};
    char byte = (char)random_bits(random);
    switch (random_below(random, 5)) {
    case 0: splice(input, at, run.size, slice_of("")); break;
    case 1: splice(input, at, 0, random_run(random, all)); break;
    case 2: splice(input, at, MIN(other.size, all.size - at), other); break;
    default: splice(input, at, at < all.size, (Slice){&byte, 1});
    }
}

typedef struct {
    json_t *parent, *value;
    const char *key; // or NULL, and then
    size_t index;
} Place;
typedef ARRAY(Place) Places;

static void list_places(json_t *parent, Places *places) {
    for (size_t i = 0; i < json_array_size(parent); i++)
        PUSH(places, (Place){parent, json_array_get(parent, i), NULL, i});
    for (void *at = json_object_iter(parent); at; at = json_object_iter_next(parent, at))
        PUSH(places, (Place){parent, json_object_iter_value(at), json_object_iter_key(at), 0});
}

// A walk from the root, so that a long vocabulary doesn't take every turn.
static Place random_place(Random *random, json_t *root) {
    Place place = {.value = root};
    do {
        Places places = {0};
        list_places(place.value, &places);
        if (!places.count) break;
        place = places.items[random_below(random, places.count)];
        free(places.items);
    } while (random_below(random, 5));
    return place;
}

static json_t *changed_value(Random *random, json_t *value, json_t *root) {
    static const char *const odd[] = {"null",  "true",   "false", "[]",    "{}",   "\"\"",        "[[]]",
                                      "[{}]",  "[null]", "0.5",   "1e308", "-0.0", "\"\\u0000\"", "\"\\ud83d\\ude00\"",
                                      "1e-320"};
    if (json_is_number(value) && random_below(random, 4)) {
        uint64_t near = json_integer_value(value);
        if (random_below(random, 2)) near = UINT64_C(1) << random_below(random, 64);
        return json_integer((json_int_t)(near + random_below(random, 3) - 1));
    }
    if (json_is_string(value) && random_below(random, 2)) {
        AUTO(text_free) Text bytes = {0};
        AUTO(text_free) Text text = {0};
        text_append(&bytes, json_string_value(value), json_string_length(value));
        mutate_bytes(random, &bytes);
        utf8_drain(&bytes, true, &text);
        return json_stringn(text_slice(&text).data, text.count);
    }
    if (random_below(random, 2)) return json_deep_copy(random_place(random, root).value);
    return json_loads(PICK(random, odd), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

static void change_somewhere(Random *random, json_t *root) {
    Place place = random_place(random, root), donor = random_place(random, root);
    if (!place.parent) return;
    uint64_t way = random_below(random, 8);
    if (way == 0 && place.key)
        json_object_del(place.parent, place.key);
    else if (way == 0)
        json_array_remove(place.parent, place.index);
    else if (way == 1 && place.key)
        json_object_set_new(place.parent, donor.key ? donor.key : "", json_deep_copy(donor.value));
    else if (way == 1)
        json_array_insert_new(place.parent, place.index, json_deep_copy(place.value));
    else if (place.key)
        json_object_set_new(place.parent, place.key, changed_value(random, place.value, root));
    else
        json_array_set_new(place.parent, place.index, changed_value(random, place.value, root));
}

// The value may begin any line, which covers both parts and JSON Lines.
bool mutate_json(Random *random, Text *input) {
    Slice all = text_slice(input);
    AUTO(ints_free) Ints starts = {0};
    for (size_t at = 0; at < all.size; at++)
        if ((!at || all.data[at - 1] == '\n') && (all.data[at] == '{' || all.data[at] == '['))
            PUSH(&starts, (int32_t)at);
    if (!starts.count) return false;
    size_t start = starts.items[random_below(random, starts.count)];
    json_error_t end;
    AUTO_JSON json_t *root =
        json_loadb(all.data + start, all.size - start, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &end);
    if (!root) return false;
    change_somewhere(random, root);
    AUTO_FREE char *dumped = json_dumps(root, JSON_COMPACT);
    if (dumped) splice(input, start, end.position, slice_of(dumped));
    return dumped;
}
