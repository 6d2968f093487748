// Builds those rules from literals, free text and the tools' schemas.
#include "chat/reply_grammar.h"

#include "chat/marks.h"

static Rule both(Grammar *grammar, Rule first, Rule second) {
    return grammar_sequence(grammar, (Rule[]){first, second}, 2);
}

Rule rule_after_reasoning(Grammar *grammar, ReasoningState state, Rule answer) {
    if (state == IN_ANSWER || state == AFTER_REASONING) return answer;
    Trigger close = {slice_of(REASONING_CLOSE), both(grammar, grammar_space(grammar), answer)};
    Rule rest = grammar_free_text(grammar, &close, 1, false);
    if (state != BEFORE_REASONING) return rest;
    Rule with_reasoning = both(grammar, grammar_literal(grammar, slice_of(REASONING_OPEN)), rest);
    return grammar_choice(grammar, (Rule[]){with_reasoning, answer}, 2);
}

// ---- A tool's arguments ----

// As in {"type": "object", "properties": {}}, or no schema at all.
static bool takes_no_arguments(const json_t *schema) {
    static const char *const adding_keys[] = {
        "additionalProperties", "patternProperties", "minProperties", "$ref", "allOf", "anyOf", "oneOf"};
    if (json_object_size(schema) == 0) return true;
    for (int i = 0; i < COUNT_OF(adding_keys); i++)
        if (json_object_get(schema, adding_keys[i])) return false;
    const json_t *properties = json_object_get(schema, "properties");
    return properties && json_object_size(properties) + json_array_size(json_object_get(schema, "required")) == 0;
}

// Arguments are always an object. JSON Schema allows keys that it doesn't list, but the function behind it would not.
static Rule rule_for_arguments(Grammar *grammar, const json_t *function, Strictness strictness) {
    json_t *parameters = json_member(function, "parameters");
    AUTO_JSON json_t *schema = json_is_object(parameters) ? json_copy(parameters) : json_object();
    if (takes_no_arguments(schema)) json_object_set_new(schema, "additionalProperties", json_false());
    json_object_set_new(schema, "type", json_string("object"));
    if (json_is_true(json_object_get(function, "strict"))) strictness = SCHEMA_STRICT;
    grammar_keep_to_listed_keys(grammar, true);
    return grammar_schema(grammar, schema, strictness);
}

// ---- Calls ----

static Slice trigger_of(const CallHead *head) { return (Slice){text_slice(&head->text).data, head->trigger_size}; }

// One call, less the trigger that has begun it. With an empty trigger that is any call. `endings` has, for each tool,
// its arguments and the closing.
static Rule rule_for_rest_of_call(Grammar *grammar, const Callable *callable, const Rule *endings, Slice trigger) {
    AUTO(ints_free) Ints options = {0};
    for (size_t i = 0; i < callable->heads.count; i++) {
        const CallHead *head = &callable->heads.items[i];
        if (trigger.size && !slice_equal(trigger_of(head), trigger)) continue;
        Rule rest_of_head = grammar_literal(grammar, slice_from(text_slice(&head->text), trigger.size));
        PUSH(&options, both(grammar, rest_of_head, endings[head->tool]));
    }
    return grammar_choice(grammar, options.items, options.count);
}

static Rule rule_for_text_then_calls(Grammar *grammar, const Callable *callable, const Rule *endings,
                                     Rule later_calls) {
    AUTO_FREE Trigger *triggers = NEW(Trigger, callable->heads.count);
    size_t count = 0;
    for (size_t i = 0; i < callable->heads.count; i++) {
        Slice text = trigger_of(&callable->heads.items[i]);
        bool is_new = true;
        for (size_t earlier = 0; earlier < count && is_new; earlier++)
            is_new = !slice_equal(triggers[earlier].text, text);
        if (!is_new) continue;
        triggers[count] =
            (Trigger){text, both(grammar, rule_for_rest_of_call(grammar, callable, endings, text), later_calls)};
        count++;
    }
    return grammar_free_text(grammar, triggers, count, true);
}

bool rules_for_calls(Grammar *grammar, const Callable *callable, const json_t *tools, Strictness strictness,
                     bool allows_several, CallRules *rules) {
    const ToolSyntax *syntax = callable->syntax;
    Rule closing = grammar_literal(grammar, text_slice(&syntax->closing));
    AUTO_FREE Rule *endings = NEW(Rule, callable->names.count);
    for (size_t i = 0; i < callable->names.count; i++) {
        Rule arguments = rule_for_arguments(grammar, function_of(json_array_get(tools, i)), strictness);
        if (arguments == RULE_FAILED) return fail_in("the parameters of %s", callable->names.items[i]);
        endings[i] = both(grammar, arguments, closing);
    }
    Rule call = rule_for_rest_of_call(grammar, callable, endings, slice_of(""));
    Rule later_calls = RULE_EMPTY;
    if (allows_several && syntax->takes_several) {
        Rule next_call = both(grammar, grammar_literal(grammar, text_slice(&syntax->separator)), call);
        later_calls = grammar_repeat(grammar, next_call, 0, UNBOUNDED);
    }
    rules->only_calls = both(grammar, call, later_calls);
    rules->text_then_calls = rule_for_text_then_calls(grammar, callable, endings, later_calls);
    return rules->only_calls != RULE_FAILED && rules->text_then_calls != RULE_FAILED;
}

Rule rule_for_text_without(Grammar *grammar, Slice marker) {
    Trigger trigger = {marker, RULE_NOTHING};
    return grammar_free_text(grammar, &trigger, 1, true);
}
