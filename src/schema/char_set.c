// Sets of code points as ranges, and the classes that Unicode defines.
#include "schema/char_set.h"

#include <pthread.h>
#include <utf8proc.h>

void char_set_free(CharSet *set) {
    free(set->items);
    *set = (CharSet){0};
}

void char_set_add(CharSet *set, int32_t first, int32_t last) { PUSH(set, (CharRange){first, last}); }

static void add_ranges(CharSet *set, const CharRange *ranges, size_t count) {
    for (size_t i = 0; i < count; i++) PUSH(set, ranges[i]);
}

void char_set_add_all(CharSet *set, const CharSet *more) { add_ranges(set, more->items, more->count); }

static int compare_ranges(const void *a, const void *b) {
    return ((const CharRange *)a)->first - ((const CharRange *)b)->first;
}

void char_set_sort(CharSet *set) {
    if (set->count < 2) return;
    qsort(set->items, set->count, sizeof *set->items, compare_ranges);
    size_t kept = 1;
    for (size_t i = 1; i < set->count; i++) {
        CharRange *previous = &set->items[kept - 1];
        if (set->items[i].first <= previous->last + 1)
            previous->last = MAX(previous->last, set->items[i].last);
        else
            set->items[kept++] = set->items[i];
    }
    set->count = kept;
}

void char_set_invert(CharSet *set) {
    char_set_sort(set);
    CharSet gaps = {0};
    int32_t next = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (set->items[i].first > next) char_set_add(&gaps, next, set->items[i].first - 1);
        next = set->items[i].last + 1;
    }
    if (next <= MAX_CODE_POINT) char_set_add(&gaps, next, MAX_CODE_POINT);
    char_set_free(set);
    *set = gaps;
}

// ---- Categories ----

// A run of code points in one category, up to the next run's first.
typedef struct {
    int32_t first;
    const char *category; // two letters, such as "Lu"
} CategoryRun;

// Asking for every code point's category takes some milliseconds, so it is done once.
static ARRAY(CategoryRun) category_runs;

static void find_category_runs(void) {
    for (int32_t code_point = 0; code_point <= MAX_CODE_POINT; code_point++)
        if (code_point == 0 || utf8proc_category(code_point) != utf8proc_category(code_point - 1))
            PUSH(&category_runs, (CategoryRun){code_point, utf8proc_category_string(code_point)});
}

bool char_set_add_category(CharSet *set, Slice name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_category_runs);
    if (slice_equal(name, slice_of("Letter"))) name = slice_of("L");
    if (slice_equal(name, slice_of("Number"))) name = slice_of("N");
    if (name.size != 1 && name.size != 2) return false;
    size_t count_before = set->count;
    for (size_t i = 0; i < category_runs.count; i++) {
        int32_t last = i + 1 < category_runs.count ? category_runs.items[i + 1].first - 1 : MAX_CODE_POINT;
        if (!memcmp(category_runs.items[i].category, name.data, name.size))
            char_set_add(set, category_runs.items[i].first, last);
    }
    return set->count > count_before;
}

void char_set_add_class(CharSet *set, char letter, bool is_wide) {
    static const CharRange WORD[] = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    static const CharRange JOINERS = {0x200C, 0x200D};
    static const CharRange SPACES[] = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},
                                       {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029},
                                       {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
    static const CharRange DISPUTED_SPACES[] = {{0x1C, 0x1F}, {0x85, 0x85}, {0xFEFF, 0xFEFF}};
    // What is unassigned (Cn) may be a letter to a validator that knows a later Unicode.
    static const char *const WORD_CATEGORIES[] = {"L", "M", "N", "Pc", "Cn"};

    if (letter == 'd') {
        char_set_add(set, '0', '9');
        if (is_wide) char_set_add_category(set, slice_of("Nd"));
    } else if (letter == 's') {
        add_ranges(set, SPACES, COUNT_OF(SPACES));
        if (is_wide) add_ranges(set, DISPUTED_SPACES, COUNT_OF(DISPUTED_SPACES));
    } else if (is_wide) {
        add_ranges(set, &JOINERS, 1);
        for (int i = 0; i < COUNT_OF(WORD_CATEGORIES); i++) char_set_add_category(set, slice_of(WORD_CATEGORIES[i]));
    } else {
        add_ranges(set, WORD, COUNT_OF(WORD));
    }
}

// ---- Looking up ----

size_t char_ranges_find(const CharRange *ranges, size_t count, int32_t code_point) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ranges[middle].last < code_point)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool has_plain_character(CharRange range) {
    // None of these touch, so a range with no plain character lies within one.
    static const CharRange OTHERS[] = {{0, ' ' - 1},
                                       {'"', '"'},
                                       {'\\', '\\'},
                                       {LINE_SEPARATOR, LINE_SEPARATOR + 1},
                                       {FIRST_HIGH_SURROGATE, LAST_SURROGATE}};
    for (int i = 0; i < COUNT_OF(OTHERS); i++)
        if (range.first >= OTHERS[i].first && range.last <= OTHERS[i].last) return false;
    return true;
}

int hex_digit_value(int byte) {
    if (byte >= '0' && byte <= '9') return byte - '0';
    if (byte >= 'a' && byte <= 'f') return byte - 'a' + 10;
    if (byte >= 'A' && byte <= 'F') return byte - 'A' + 10;
    return -1;
}
