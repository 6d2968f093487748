// Builds an automaton from a regular expression's derivatives, and works out where its strings can still end.
#include "schema/automaton.h"

#include <utf8proc.h>

enum { NO_STATE = -1 };
enum { EDGES_PER_STEP = 8 }; // passing over an edge is that much less work than a step of deriving

typedef struct {
    Regexes *regexes;
    StringTable terms; // of the states, in order
    ARRAY(AutomatonState) states;
    CharSet ranges;
    Ints targets;
} Builder;

static void builder_free(Builder *builder) {
    string_table_free(&builder->terms);
    free(builder->states.items);
    char_set_free(&builder->ranges);
    ints_free(&builder->targets);
}

// The first state is kept apart from any later one with the same term, since ^ matches only there.
static int32_t state_for(Builder *builder, TermId term, bool is_first) {
    int32_t key[] = {term, is_first};
    return string_table_add(&builder->terms, (Slice){(const char *)key, sizeof key});
}

static void add_edges(Builder *builder, TermId term, bool is_first, CharRange range) {
    int32_t previous_target = NO_STATE;
    while (range.first <= range.last && !regexes_are_spent(builder->regexes)) {
        RegexInput input = {.code_point = range.first, .is_first = is_first, .last_alike = range.last};
        TermId derivative = regex_derive(builder->regexes, term, &input);
        int32_t target = derivative == TERM_NOTHING ? NO_STATE : state_for(builder, derivative, false);
        if (target != NO_STATE && target == previous_target) {
            builder->ranges.items[builder->ranges.count - 1].last = input.last_alike;
        } else if (target != NO_STATE) {
            char_set_add(&builder->ranges, range.first, input.last_alike);
            PUSH(&builder->targets, target);
        }
        previous_target = target;
        range.first = input.last_alike + 1;
    }
}

static void add_states(Builder *builder, TermId regex) {
    state_for(builder, regex, true);
    for (size_t i = 0; i < builder->terms.keys.count && !regexes_are_spent(builder->regexes); i++) {
        TermId term = *(const TermId *)builder->terms.keys.items[i].data;
        RegexInput end = {.code_point = END_OF_TEXT, .is_first = i == 0};
        AutomatonState state = {.first_edge = builder->ranges.count,
                                .accepts = regex_derive(builder->regexes, term, &end) == TERM_EMPTY};
        add_edges(builder, term, i == 0, (CharRange){0, FIRST_HIGH_SURROGATE - 1});
        add_edges(builder, term, i == 0, (CharRange){LAST_SURROGATE + 1, MAX_CODE_POINT});
        state.edge_count = builder->ranges.count - state.first_edge;
        PUSH(&builder->states, state);
    }
}

// ---- Endings ----

// Counts the work of passing over every state and edge that many times. False if it is too much.
static bool spend_passes(Builder *builder, int64_t passes) {
    int64_t size = (int64_t)(builder->states.count + builder->targets.count);
    builder->regexes->steps += divide_up(passes * size, EDGES_PER_STEP);
    return !regexes_are_spent(builder->regexes);
}

// The shortest ending that begins with a character, given the shortest from each state.
static int32_t shortest_by_an_edge(const Builder *builder, size_t state, const int32_t *shortest) {
    AutomatonState from = builder->states.items[state];
    int32_t best = UNBOUNDED;
    for (size_t edge = from.first_edge; edge < from.first_edge + from.edge_count; edge++)
        best = MIN(best, shortest[builder->targets.items[edge]]);
    return best == UNBOUNDED ? best : best + 1;
}

static const int32_t *find_shortest(Builder *builder, int32_t min_length, Arena *arena) {
    if (!spend_passes(builder, min_length)) return NULL;
    size_t count = builder->states.count;
    int32_t *shortest = ARENA_NEW(arena, int32_t, ((size_t)min_length + 1) * count);
    for (size_t state = 0; state < count; state++)
        shortest[state] = builder->states.items[state].accepts ? 0 : UNBOUNDED;
    // Most edges lead to later states, so going backwards settles this in a few passes.
    for (bool has_changed = true; has_changed;) {
        if (!spend_passes(builder, 1)) return NULL;
        has_changed = false;
        for (size_t state = count; state-- > 0;) {
            int32_t length = shortest_by_an_edge(builder, state, shortest);
            has_changed |= length < shortest[state];
            shortest[state] = MIN(shortest[state], length);
        }
    }
    for (size_t least = 1; least <= (size_t)min_length; least++)
        for (size_t state = 0; state < count; state++)
            shortest[least * count + state] = shortest_by_an_edge(builder, state, shortest + (least - 1) * count);
    return shortest;
}

static bool plain_characters_stay_open(const Builder *builder, AutomatonState state) {
    int32_t next = 0; // the first code point that no edge to an open state has covered
    for (size_t edge = state.first_edge; edge < state.first_edge + state.edge_count; edge++) {
        if (!builder->states.items[builder->targets.items[edge]].is_open) continue;
        CharRange range = builder->ranges.items[edge];
        if (range.first > next && has_plain_character((CharRange){next, range.first - 1})) return false;
        next = range.last + 1;
    }
    return next > MAX_CODE_POINT;
}

// With a maximum length, a string may have to end anywhere. Without one, it need only be able to end later.
static bool find_open_states(Builder *builder, const int32_t *shortest, bool has_maximum) {
    for (size_t i = 0; i < builder->states.count; i++)
        builder->states.items[i].is_open = has_maximum ? shortest[i] == 0 : shortest[i] != UNBOUNDED;
    for (bool has_changed = true; has_changed;) {
        if (!spend_passes(builder, 1)) return false;
        has_changed = false;
        for (size_t i = builder->states.count; i-- > 0;) {
            AutomatonState *state = &builder->states.items[i];
            if (!state->is_open || plain_characters_stay_open(builder, *state)) continue;
            state->is_open = false;
            has_changed = true;
        }
    }
    return true;
}

#define COPY_ITEMS(arena, array) arena_duplicate(arena, (array).items, (array).count * sizeof *(array).items)

const Automaton *automaton_new(Regexes *regexes, TermId regex, int32_t min_length, int32_t max_length, Arena *arena) {
    AUTO(builder_free) Builder builder = {.regexes = regexes};
    add_states(&builder, regex);
    const int32_t *shortest = find_shortest(&builder, min_length, arena);
    if (!shortest || !find_open_states(&builder, shortest, max_length != UNBOUNDED)) return NULL;
    Automaton automaton = {
        .states = COPY_ITEMS(arena, builder.states),
        .state_count = builder.states.count,
        .ranges = COPY_ITEMS(arena, builder.ranges),
        .targets = COPY_ITEMS(arena, builder.targets),
        .min_length = min_length,
        .max_length = max_length,
        .shortest = shortest,
    };
    return arena_duplicate(arena, &automaton, sizeof automaton);
}

// ---- Running ----

bool automaton_can_finish(const Automaton *automaton, StringPlace place) {
    size_t least = (size_t)MAX(automaton->min_length - place.length, 0);
    int32_t ending = automaton->shortest[least * automaton->state_count + (size_t)place.state];
    return ending != UNBOUNDED && (int64_t)place.length + ending <= automaton->max_length;
}

bool automaton_can_end(const Automaton *automaton, StringPlace place) {
    return automaton->states[place.state].accepts && place.length >= automaton->min_length;
}

static StringPlace place_after(const Automaton *automaton, StringPlace place, size_t edge) {
    bool is_counting = automaton->max_length != UNBOUNDED || place.length < automaton->min_length;
    size_t first_edge = automaton->states[place.state].first_edge;
    return (StringPlace){automaton->targets[first_edge + edge], place.length + is_counting};
}

RangeFit automaton_step(const Automaton *automaton, StringPlace place, CharRange range, StringPlace *next) {
    if (range.first > range.last) return FITS_NONE;
    AutomatonState from = automaton->states[place.state];
    const CharRange *ranges = automaton->ranges + from.first_edge;
    size_t edge = char_ranges_find(ranges, from.edge_count, range.first);
    for (; edge < from.edge_count && ranges[edge].first <= range.last; edge++) {
        *next = place_after(automaton, place, edge);
        if (!automaton_can_finish(automaton, *next)) continue;
        return ranges[edge].first <= range.first && ranges[edge].last >= range.last ? FITS_ALIKE : FITS_SOME;
    }
    return FITS_NONE;
}

bool automaton_accepts(const Automaton *automaton, Slice text) {
    StringPlace place = {0};
    for (size_t at = 0; at < text.size;) {
        int32_t code_point;
        at +=
            (size_t)utf8proc_iterate((const uint8_t *)text.data + at, (utf8proc_ssize_t)(text.size - at), &code_point);
        if (automaton_step(automaton, place, (CharRange){code_point, code_point}, &place) == FITS_NONE) return false;
    }
    return automaton_can_finish(automaton, place) && automaton_can_end(automaton, place);
}

// ---- Comparing places ----

enum { MAX_PAIRS = 16 };

// The places that one text leads to from each of two beginnings, for every text of some length.
typedef struct {
    StringPlace items[MAX_PAIRS][2];
    int count;
} PlacePairs;

static bool add_pair(PlacePairs *pairs, const StringPlace pair[2]) {
    for (int i = pairs->count; i-- > 0;)
        if (!memcmp(pairs->items[i], pair, sizeof pairs->items[i])) return true;
    if (pairs->count == MAX_PAIRS) return false;
    memcpy(pairs->items[pairs->count++], pair, sizeof pairs->items[0]);
    return true;
}

// Whether the same characters may come next in both places. It adds the pairs that they lead to.
static bool step_together(const Automaton *automaton, const StringPlace pair[2], PlacePairs *next) {
    AutomatonState a = automaton->states[pair[0].state], b = automaton->states[pair[1].state];
    if (a.edge_count != b.edge_count) return false;
    if (memcmp(automaton->ranges + a.first_edge, automaton->ranges + b.first_edge, a.edge_count * sizeof(CharRange)) !=
        0)
        return false;
    const int32_t *targets_a = automaton->targets + a.first_edge, *targets_b = automaton->targets + b.first_edge;
    for (size_t edge = 0; edge < a.edge_count; edge++) {
        if (edge > 0 && targets_a[edge] == targets_a[edge - 1] && targets_b[edge] == targets_b[edge - 1]) continue;
        StringPlace after[] = {place_after(automaton, pair[0], edge), place_after(automaton, pair[1], edge)};
        bool is_allowed = automaton_can_finish(automaton, after[0]);
        if (is_allowed != automaton_can_finish(automaton, after[1])) return false;
        if (is_allowed && !add_pair(next, after)) return false;
    }
    return true;
}

bool automaton_places_look_alike(const Automaton *automaton, StringPlace a, StringPlace b, int horizon) {
    PlacePairs pairs = {.items = {{a, b}}, .count = 1};
    for (int length = 0; length < horizon; length++) {
        PlacePairs next = {0};
        for (int i = 0; i < pairs.count; i++)
            if (!step_together(automaton, pairs.items[i], &next)) return false;
        pairs = next;
    }
    return true;
}
