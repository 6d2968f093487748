// What each keyword allows, and what is refused. tests/cli/test_schemas.py checks random replies with Python's
// jsonschema, and the fuzz target does so for changed schemas.
#include "support/support.h"

#include "schema/matcher.h"
#include "schema/shape.h"

// The cases write ' for ", to be readable.
static char *with_double_quotes(const char *text) {
    char *copy = strdup(text);
    for (char *at = copy; (at = strchr(at, '\'')); at++) *at = '"';
    return copy;
}

static Grammar *compile(const char *schema) {
    AUTO_FREE char *json = with_double_quotes(schema);
    return grammar_for_schema_text(slice_of(json));
}

static bool fits(Grammar *grammar, const char *reply) {
    static Vocabulary *vocabulary;
    if (!vocabulary) vocabulary = vocabulary_new(golden_tokenizer());
    AUTO_FREE char *text = with_double_quotes(reply);
    AUTO(matcher_release) Matcher *matcher = matcher_new(grammar, vocabulary);
    return matcher_accept_text(matcher, slice_of(text)) && matcher_is_complete(matcher);
}

// Each list has | between its replies.
static void check_replies(Grammar *grammar, const char *name, const char *replies, bool should_fit) {
    AUTO_FREE char *list = format_string("%s", replies);
    for (char *rest = list, *reply; (reply = strsep(&rest, "|"));)
        CHECK(fits(grammar, reply) == should_fit, "%s %s %s", name, should_fit ? "blocks" : "allows", reply);
}

static void check(const char *schema, const char *allowed, const char *blocked) {
    AUTO(grammar_release) Grammar *grammar = compile(schema);
    CHECK(grammar, "%s: %s", schema, error_message());
    check_replies(grammar, schema, allowed, true);
    check_replies(grammar, schema, blocked, false);
}

TEST(objects_keep_their_keys_in_order) {
    check("{'type':'object','properties':{'a':{'type':'integer'},'b':{'type':'null'},'c':true},'required':['b']}",
          "{'b':null}|{'a':1, 'b': null, 'c': [{}]}|{'b':null,'ab':1,'':2}|{\n  'b': null\n}",
          "{}|{'a':1}|{'b':null,'a':1}|{'b':null,'b':1}|{'b':null,'\\u0061':'x'}|{'b':null,}|{'x':1,'b':null}");
    check("{'properties':{'é':{'type':'null'}}}", "{'é':null,'\\u00e8':1}", "{'\\u00e9':1}|{'é':null,'\\u00E9':1}");
    check("{'type':'object','properties':{'a':{}},'additionalProperties':false}", "{}|{'a':1}",
          "{'b':1}|{'a':1,'a':1}");
    check(
        "{'type':'object','additionalProperties':{'type':'boolean'},'propertyNames':{'maxLength':1},'minProperties':1}",
        "{'x':true,'y':false}", "{}|{'x':1}|{'xy':true}");
    check("{'properties':{'a':{},'b':{},'c':{}},'additionalProperties':false,'minProperties':2,'maxProperties':2}",
          "{'a':1,'c':1}|{'b':1,'c':1}|7", "{'c':1}|{'a':1,'b':1,'c':1}");
}

TEST(arrays_have_bounds_and_prefixes) {
    check("{'type':'array','items':{'type':'null'},'minItems':1,'maxItems':2}", "[null]|[ null, null ]",
          "[]|[null,null,null]|[1]|[null,]");
    check("{'prefixItems':[{'const':1},{'const':2}],'items':{'const':3}}", "[]|[1]|[1,2,3,3]", "[2]|[1,3]|[1,2,2]");
    check("{'items':[{'const':1}],'additionalItems':false}", "[1]", "[1,1]");
    check("{'items':{'enum':[1,2,1.0]},'uniqueItems':true}", "[2,1]|[]", "[1,1]|[1,2,1]");
}

TEST(numbers_stay_in_range_once_they_are_read) {
    check("{'type':'integer'}", "0|-0|9223372036854775807|-9223372036854775807", "9223372036854775808|01|1.5|1e2|-|+1");
    check("{'type':'integer','minimum':-12,'exclusiveMaximum':100,'multipleOf':3}", "-12|0|99", "-15|102|10");
    check("{'type':'number'}", "6.02e23|-1E-7|0.30000000000000004|1e+05", "1.|.5|1e|1e100|0.1234567890123456789|NaN");
    // The first blocked one is below 1, but is read as 1.
    check("{'type':'number','exclusiveMinimum':0,'exclusiveMaximum':1}", "0.9999999999999999|0.5e-9|0.000001",
          "0.99999999999999999|0|0.0|1|-0.5|0.5e1|0.0e1");
    check("{'type':'number','minimum':0.1,'maximum':0.3}", "0.1|0.3|0.300", "0.09|0.3000000000000001");
    check("{'minimum':1,'exclusiveMinimum':true,'maximum':1e300}", "1.5|2e99|'a'", "1|1.0|2e-1");
    check("{'enum':[1.0,0.1,1e30]}", "1|0.1|1e30", "0|10");
}

TEST(strings_are_valid_and_counted_in_code_points) {
    check("{'type':'string','minLength':2,'maxLength':2}", "'ab'|'é😀'|'\\n\\''|'\\ud83d\\uDE00\\u0000'",
          "'a'|'😀'|'\\ud83d\\ude00'|'abc'");
    check("{'type':'string'}", "''|'\\/\x7F'|'\xF4\x8F\xBF\xBF'",
          "'\n'|'\\x'|'\\u12'|'\\ud83d'|'\\ude00'|'\\ud83d\\u0041'|'\xC3'|'\x80'|'\xC0\x80'|'\xE0\x80\x80'|"
          "'\xED\xA0\x80'|'\xF4\x90\x80\x80'");
}

TEST(patterns_are_searched_for) {
    check("{'pattern':'b+c'}", "'abbcd'|1", "'ac'|''");
    check("{'pattern':'^a|b$'}", "'ax'|'xb'|'\\u00e9b'", "'\\u0061'|'xa'|'bx'|'b\\n'");
    check("{'pattern':'^(^|a){3}$'}", "''|'a'|'aaa'", "'aaaa'");
    check("{'pattern':'^(?=.*\\\\d)(?!.*__)[\\\\w-]{2,4}?$'}", "'a1'|'_1_-'", "'ab'|'1__'|'a1b2c'|'é1'");
    check("{'pattern':'^\\\\p{Lu}\\\\u{1F600}\\\\x41.{x}$'}", "'É😀Aé{x}'", "'é😀Aé{x}'|'É😀A\\n{x}'");
    // An Arabic digit is a digit to Python, and none to JavaScript.
    check("{'pattern':'^\\\\d[^\\\\d]$'}", "'1é'", "'٣a'|'1٣'");
}

TEST(formats_are_enforced) {
    check("{'format':'date'}", "'2024-02-29'|'2000-02-29'|'1999-12-31'",
          "'2023-02-29'|'1900-02-29'|'2024-04-31'|'0000-01-01'");
    check("{'format':'date-time'}", "'2024-01-31T23:59:59.5+05:30'", "'2024-01-31T23:59:59'|'2024-01-31T24:00:00Z'");
    check("{'format':'email'}", "'a.b+c@x-y.example'", "'a..b@c.de'|'a@b'|'a@-b.cd'");
    check("{'format':'ipv6'}", "'::'|'1:2:3:4:5:6:7::'|'1:2:3:4:5:6:7:8'", "'1::2::3'|'1:2:3:4::5:6:7:8'|'1:2'");
    check("{'format':'uri'}", "'https://a.b:80/c%20d?e=f#g'|'mailto:a@b.c'", "'a.b/c'|'http://a b'|'http://a/%2'");
    check("{'format':'time','pattern':'^\\\\d\\\\d:\\\\d\\\\d$'}", "'12:30'", "'12:30:00Z'");
}

TEST(schemas_combine) {
    check("{'allOf':[{'type':['integer','null'],'minimum':2},{'maximum':3},{'enum':[1,2,3,'a',null]}]}", "2|3|null",
          "1|'a'");
    check("{'anyOf':[{'properties':{'a':{'const':1},'b':{'const':1}}},{'properties':{'a':{},'b':{'const':2}}}]}",
          "{'a':1,'b':1}|{'a':1,'b':2}|{'a':2,'b':2}", "{'a':2,'b':1}");
    check("{'type':'object','oneOf':[{'properties':{'t':{'const':1}}},{'properties':{'t':{'const':2}}}],"
          "'discriminator':{'propertyName':'t'}}",
          "{'t':1}|{'t':2}", "{}|{'t':3}");
    check("{'const':{'a':[1,{}]}}", "{'a':[1,{}]}|{ 'a': [1, {}] }", "{'a':[1]}|{'a':[1,{}],'b':1}|{}");
}

TEST(white_space_and_nesting_are_bounded) {
    check("{'type':'array'}", " []|\n\n\t [\n  1\n]",
          "  []|[] |[\n\n\n]|[1 ,2]|[\n                                         ]");
    // Two branches fit at every level, so following each way on its own would never finish.
    AUTO(grammar_release)
    Grammar *grammar = compile("{'type':'array','anyOf':[{'items':{'$ref':'#'}},{'items':{'$ref':'#'},'maxItems':5}]}");
    for (int depth = MAX_NESTING; depth <= MAX_NESTING + 1; depth++) {
        char reply[2 * MAX_NESTING + 3] = "";
        memset(reply, '[', (size_t)depth);
        memset(reply + depth, ']', (size_t)depth);
        assert_int_equal(fits(grammar, reply), depth == MAX_NESTING);
    }
}

TEST(what_cannot_be_enforced_is_refused_by_name_and_place) {
    static const char *const cases[][2] = {
        {"{'properties':{'a/b':{'items':{'contains':{}}}}}",
         "\"contains\" at #/properties/a~1b/items can't be enforced"},
        {"{'$ref':'#/$defs/A','$defs':{'A':{'anyOf':[{},{'not':{'type':'null'}}]}}}", "\"not\" at #/$defs/A/anyOf/1"},
        {"{'properties':{'\\u001b':{'if':{}}}}", "\"if\" at #/properties/%1B"},
        {"{'type':'string','max_length':3}", "\"max_length\" at # is a keyword misspelt"},
        {"{'name':'string'}", "\"name\" at # is not a keyword"},
        {"{'type':'str'}", "\"type\" at # must be null, boolean"},
        {"{'minItems':-1}", "\"minItems\" at # must be a whole number"},
        {"{'properties':{'a':'string'}}", "\"properties\" at # must be an object whose values are schemas"},
        {"{'$ref':'https://example.com/a.json'}", "must point into this schema"},
        {"{'$ref':'#/$defs/B'}", "points at no schema"},
        {"{'items':{'$id':'a','$ref':'#'}}", "below an \"$id\""},
        {"{'anyOf':[{'$ref':'#'},{'type':'null'}]}", "leads back to itself"},
        {"{'oneOf':[{'type':'null'},{'type':'integer'},{'minimum':2,'type':'number'}]}", "both branch 1 and branch 2"},
        {"{'type':'string','oneOf':[{'format':'date'},{'format':'uuid'}]}", "\"oneOf\" at #"},
        {"{'multipleOf':0.01}", "\"multipleOf\" at #"},
        {"{'minimum':1e30}", "\"minimum\" at #"},
        {"{'uniqueItems':true}", "\"uniqueItems\" at #"},
        {"{'minProperties':2}", "\"minProperties\" at #"},
        {"{'format':'regex'}", "\"regex\" is not a format"},
        {"{'pattern':'(a)\\\\1'}", "\"pattern\" at # can't be enforced: it has a back reference"},
        {"{'pattern':'(?<=a)b'}", "lookbehind"},
        {"{'pattern':'(?i)a'}", "flags"},
        {"{'pattern':'[a'}", "not closed"},
        {"{'pattern':'a.{30}$'}", "\"pattern\" at # can't be enforced: it takes too many states"},
        {"{'minLength':2000000000}", "\"minLength\" at #"},
        {"false", "no value satisfies the JSON schema at #"},
        {"{'type':'object','required':['a'],'properties':{'a':{'type':'integer','minimum':0.2,'maximum':0.8}}}",
         "no value satisfies the JSON schema at #/properties/a"},
        {"{'type':'string','pattern':'^(ab)*$','minLength':3,'maxLength':3}", "no value satisfies"},
        {"{'type':'object','required':['a'],'properties':{'a':{'$ref':'#'}}}", "nest without end"},
        {"[]", "must be an object"},
        {"{'type':", "not valid JSON"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) REFUSED(compile(cases[i][0]), cases[i][1]);
}

TEST(a_schema_that_multiplies_its_cases_meets_a_limit) {
    AUTO(text_free) Text schema = {0};
    text_add(&schema, "{'type':'null','allOf':[true");
    for (int i = 0; i < 40; i++) text_add(&schema, ",{'anyOf':[true,true]}");
    text_add(&schema, "]}");
    REFUSED(compile(schema.items), "combines too many alternatives");
}

TEST(a_lenient_schema_keeps_what_can_be_enforced) {
    static const char *const cases[][3] = {
        {"{'properties':{'a':{'type':'string','format':'regex','pattern':'\\\\b'},'b':{'oneOf':[{'const':1},{'const':1}"
         "]}},"
         "'required':['a'],'if':{}}",
         "{'a':'('}|{'a':'','b':1}", "{'a':1}|{}|{'a':'','b':2}"},
        {"{'patternProperties':{'a':{}},'additionalProperties':false}", "{'a':1}", "{"},
        {"false", "{'any':1}", "1"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *text = with_double_quotes(cases[i][0]);
        AUTO_JSON json_t *schema = json_loads(text, JSON_DECODE_ANY, NULL);
        AUTO_JSON json_t *original = json_deep_copy(schema);
        AUTO(grammar_release) Grammar *grammar = grammar_new();
        OK(grammar_set_root(grammar, grammar_schema(grammar, schema, SCHEMA_LENIENT)));
        OK(json_equal(schema, original));
        check_replies(grammar, text, cases[i][1], true);
        check_replies(grammar, text, cases[i][2], false);
    }
}

TEST(free_text_goes_on_until_a_trigger) {
    AUTO(grammar_release) Grammar *grammar = grammar_new();
    Rule call[] = {grammar_json_object(grammar), grammar_literal(grammar, slice_of(";"))};
    Rule calls = grammar_repeat(grammar, grammar_sequence(grammar, call, COUNT_OF(call)), 1, 2);
    Trigger triggers[] = {{slice_of("<<a>"), calls}, {slice_of("no"), RULE_NOTHING}};
    OK(grammar_set_root(grammar, grammar_free_text(grammar, triggers, COUNT_OF(triggers), true)));
    check_replies(grammar, "free text", "|n o <<a|<<<a>{};|x<<a>{'no':1};{};", true);
    check_replies(grammar, "free text", "<<<a>|<<a>x|<<a>{};{};{};|<<a>{};x|nno", false);
}

RUN_TESTS(ONCE(objects_keep_their_keys_in_order), ONCE(arrays_have_bounds_and_prefixes),
          ONCE(numbers_stay_in_range_once_they_are_read), ONCE(strings_are_valid_and_counted_in_code_points),
          ONCE(patterns_are_searched_for), ONCE(formats_are_enforced), ONCE(schemas_combine),
          ONCE(white_space_and_nesting_are_bounded), ONCE(what_cannot_be_enforced_is_refused_by_name_and_place),
          ONCE(a_schema_that_multiplies_its_cases_meets_a_limit), ONCE(a_lenient_schema_keeps_what_can_be_enforced),
          ONCE(free_text_goes_on_until_a_trigger))
