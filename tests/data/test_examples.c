// What each shape of record becomes. In the tables here, ' stands for " in JSON.
#include "support/support.h"

#include "data/examples.h"
#include "data/pairs.h"

static char *file_of(const char *name, const char *contents) {
    AUTO_FREE char *text = format_string("%s", contents);
    for (char *at = strchr(text, '\''); at; at = strchr(at, '\'')) *at = '"';
    return temporary_file(name, slice_of(text));
}

// As "u:Hi|a:Hello", with "a0:" for a reply that is not trained on and "<parts>" for one in parts.
static void describe(const json_t *messages, Text *out) {
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        bool has_parts = json_is_array(json_object_get(message, "content"));
        text_printf(out, "%s%c%s:%s", i ? "|" : "", *json_text(message, "role"),
                    json_object_get(message, "weight") ? "0" : "",
                    has_parts ? "<parts>" : json_text(message, "content"));
    }
}

// The file's examples with " & " between them and "?" for an odd one, and then " -name" for each field that is not
// used.
static bool read_file(const char *path, const ChatTask *task, DataReading reading, Text *out) {
    AUTO(examples_close) Examples examples = {0};
    if (!examples_open(&examples, path, task, &reading)) return false;
    for (;;) {
        Example example;
        if (!examples_next(&examples, &example)) return false;
        if (example.is_end) break;
        AUTO_JSON json_t *problem = example.problem;
        text_printf(out, "%s%s", out->count ? " & " : "", problem ? "" : "?");
        describe(problem_messages(problem), out);
        if (json_object_get(problem, "rejected")) text_add(out, " > ");
        describe(json_object_get(problem, "rejected"), out);
    }
    const char *name;
    const json_t *value;
    json_object_foreach(examples.file.unused, name, value) text_printf(out, " -%s", name);
    return examples_finish(&examples);
}

typedef struct {
    const char *contents;
    const char *expected; // as read_file describes it; or "!" and words of the error
} Case;

static void check(const char *name, const ChatTask *task, DataReading reading, const Case *cases, int count) {
    for (const Case *one = cases; one < cases + count; one++) {
        AUTO_FREE char *path = file_of(name, one->contents);
        AUTO(text_free) Text found = {0};
        bool ok = read_file(path, task, reading, &found);
        bool is_right = one->expected[0] == '!' ? !ok && strstr(error_message(), one->expected + 1)
                                                : ok && !strcmp(text_slice(&found).data, one->expected);
        CHECK(is_right, "%s\ngave: %s", one->contents, ok ? text_slice(&found).data : error_message());
    }
}

#define USER(text) "{'role':'user','content':'" text "'}"
#define REPLY(text) "{'role':'assistant','content':'" text "'}"
#define GOOD "{'prompt':'q','completion':'a'}\n"

TEST(each_field_is_used_or_named) {
    static const Case cases[] = {
        {"{'instruction':'Be brief.','question':'2+2?','output':'4'}", "u:Be brief.\n\n2+2?|a:4"},
        {"{'instruction':'Who?','input':'','context':'Ann did.','output':'Ann'}", "u:Who?\n\nAnn did.|a:Ann"},
        {"{'prompt':'q','question':'q','output':'','answer':'a','id':3,'url':'x'}", "u:q|a:a"},
        {"{'question':'2+2?','response':'5','answer':'4','level':1}", "u:2+2?|a:5 -answer -level"},
        {"{'question':'Pick','choices':['x','y'],'answer':'B'}", "u:Pick\n\nA. x\nB. y|a:B"},
        {"{'question':'Pick','choices':['x','y'],'answer':1}", "!from 0 or from 1"},
        {"{'question':'Shift?','answer':'#### Use\\na << 1 or b >> 1'}", "u:Shift?|a:#### Use\na << 1 or b >> 1"},
        {"{'question':'1+2?','answer':'<<1+2=3>>\\n#### 3'}", "u:1+2?|a:<parts>"},
        {"{'question':'6x7?','answer':9007199254740993}", "u:6x7?|a:9007199254740993"},
        {"{'Input':'Ann, 3','Output':{'age':0.1}}", "u:Ann, 3|a:{\"age\": 0.1}"},
        {"{'query':'Hi','reply':'Yo'}", "!keys are \"query\", \"reply\": name two with --prompt-column"},
        {"{'query':'Hi','context':'c','answer':'Yo'}", "!--prompt-column"},
        {"{'prompt':'q','completion':' '}", "!\"completion\" is empty"},
        {"{'system':'s','prompt':'q','messages':[" USER("q") "," REPLY("a") "]}", "s:s|u:q|a:a"},
        {"{'system':'s','messages':[{'role':'system','content':'t'}," USER("q") "," REPLY("a") "]}",
         "s:t|u:q|a:a -system"},
        {"[" USER("q") ",{'role':'assistant','content':'a','audio':'x','weight':0.5}]", "u:q|a:a -audio -weight"},
    };
    check("a.jsonl", &OWN_CONVERSATIONS, (DataReading){0}, cases, COUNT_OF(cases));
}

TEST(only_what_is_meant_is_trained_on) {
    static const Case cases[] = {
        {"{'prompt':[" USER("q") "," REPLY("a") "," USER("r") "],'completion':[" REPLY("b") "]}", "u:q|a0:a|u:r|a:b"},
        {"[" USER("q") ",{'from':'gpt','value':'a','weight':0}," USER("r") "," REPLY("b") "]", "u:q|a0:a|u:r|a:b"},
        {"[" USER("q") ",{'from':'gpt','value':'a','loss':false,'weight':null}]", "u:q|a0:a"},
        {"{'messages':[" USER("q") "," REPLY("a") "," USER("r") "],'chosen':" REPLY("b") ",'rejected':" REPLY("c") "}",
         "u:q|a0:a|u:r|a:b -rejected"},
        {"{'prompt':'x','completion':'y','label':false}\n{'prompt':'x','completion':'y','weight':0}\n"
         "{'prompt':'x','completion':'y','split':'test'}\n{'prompt':'q','completion':'a','label':true,'split':'train'}",
         "u:q|a:a"},
        {"[" USER("q") "," REPLY("a") ",{'role':'tool','content':{'n':1}}," REPLY("b") "]", "u:q|a:a|t:{\"n\": 1}|a:b"},
    };
    check("a.jsonl", &OWN_CONVERSATIONS, (DataReading){.is_for_training = true}, cases, COUNT_OF(cases));
}

TEST(an_odd_record_is_skipped_unless_most_are) {
    static const Case cases[] = {
        {GOOD "{'messages':[]}\n" GOOD, "u:q|a:a & ? & u:q|a:a"},
        {GOOD "{'prompt':'cut\n" GOOD, "u:q|a:a & ? & u:q|a:a"},
        {"{\n 'prompt': oops,\n 'more': [\n  {}\n ]\n}\n" GOOD GOOD, "? & u:q|a:a & u:q|a:a"},
        {GOOD "{'messages':[]}\n7\n", "!a.jsonl:2: the conversation has no messages (2 of 3 records"},
        {"[" GOOD "," GOOD ",{oops}]", "!not valid JSON"},
    };
    check("a.jsonl", &OWN_CONVERSATIONS, (DataReading){0}, cases, COUNT_OF(cases));
}

TEST(a_tables_columns_are_found) {
    static const Case cases[] = {
        {"Ask,Say\nq,a\n", "u:q|a:a"},
        {",id,Ask,Say,Date\n0,1,q,a,today\n", "u:q|a:a"},
        {"ANSWER,Notes,Question,System\na,n,q,s\n", "s:s|u:q|a:a -Notes"},
        {"answer,Ask\na,q\n", "u:q|a:a"},
        {"label,text\nFALSE,q\n", "u:q|a:FALSE"},
        {"prompt,completion,label\nx,y,FALSE\nq,a,TRUE\n", "u:q|a:a"},
        {"messages\n'[{''role'':''user'',''content'':''q''},{''role'':''gpt'',''content'':''a''}]'\n", "u:q|a:a"},
        {"One,Two,Three\nq,a,b\n", "!\"One\", \"Two\", \"Three\": choose with --prompt-column and --reply-column"},
        {"id,text\n1,q\n", "!--prompt-column"},
        {"role,content\nuser,q\n", "!one message in each row"},
    };
    check("a.csv", &OWN_CONVERSATIONS, (DataReading){0}, cases, COUNT_OF(cases));

    DataReading named = {.columns = {.prompt = "three", .reply = "Weight"}};
    static const Case tables[] = {{"weight,Two,Three\n0,b,q\n", "u:q|a:0 -Two"},
                                  {"a,b\nq,a\n", "!no column \"three\""}};
    check("a.csv", &OWN_CONVERSATIONS, named, tables, COUNT_OF(tables));
    check("a.jsonl", &OWN_CONVERSATIONS, named, &(Case){"{'three':'q','weight':5,'output':'b'}", "u:q|a:5 -output"}, 1);
    check("a.txt", &OWN_CONVERSATIONS, (DataReading){0}, &(Case){"Ask\tSay\nq\ta\n", "u:q|a:a"}, 1);
}

TEST(a_prompt_needs_no_answer) {
    check("a.csv", &OWN_PROMPTS, (DataReading){0}, &(Case){"id,Ask\n1,q\n2,\n3,r\n", "u:q|a: & ? & u:r|a:"}, 1);
    check("a.txt", &OWN_PROMPTS, (DataReading){0}, &(Case){"q, or\n\n[r]", "u:q, or|a: & u:[r]|a:"}, 1);
    check("a.jl", &OWN_PROMPTS, (DataReading){0}, &(Case){"{'prompt':[" USER("q") "]}\n" GOOD, "u:q|a: & u:q|a:a"}, 1);
}

TEST(pairs_come_in_each_of_trls_shapes) {
    static const char *const pair = "u:q|a:a > u:q|a:b";
    const Case cases[] = {
        {"{'prompt':'q','chosen':'a','rejected':'b'}", pair},
        {"{'prompt':[" USER("q") "],'chosen':[" REPLY("a") "],'rejected':[" REPLY("b") "]}", pair},
        {"{'chosen':[" USER("q") "," REPLY("a") "],'rejected':[" USER("q") "," REPLY("b") "]}", pair},
        {"{'prompt':'q','chosen':[" USER("q") "," REPLY("a") "],'rejected':[" USER("q") "," REPLY(
             "b") "],"
                  "'messages':[" USER("q") "," REPLY("a") "]}",
         pair},
        {"{'chosen':'It is blue.','rejected':'It is black.'}", "u:It is|a:blue. > u:It is|a:black."},
        {"{'chosen':'\\n\\nHuman: q\\n\\nAssistant: x\\n\\nHuman: r\\n\\nAssistant: a',"
         "'rejected':'\\n\\nHuman: q\\n\\nAssistant: x\\n\\nHuman: r\\n\\nAssistant: b'}",
         "u:q|a0:x|u:r|a:a > u:q|a0:x|u:r|a:b"},
        {"{'query':'q','chosen':'It is a','rejected':'It is b'}", "!--prompt-column"},
        {"{'prompt':'q','chosen':'a','rejected':'a'}", "!are the same"},
        {"{'chosen':[" USER("q") "," REPLY("a") "],'rejected':[" USER("r") "," REPLY("b") "]}", "!differ before"},
        {GOOD, "!no \"chosen\""},
    };
    check("a.jsonl", &OWN_PAIRS, (DataReading){0}, cases, COUNT_OF(cases));
    check("a.csv", &OWN_PAIRS, (DataReading){0}, &(Case){"Rejected;Ask;Chosen\nb;q;a\n", pair}, 1);
}

// What release 0.1.0 trained on.
TEST(an_older_run_keeps_its_misreadings) {
    static const Case cases[] = {
        {"{'instruction':'Be brief.','question':'2+2?','choices':['x'],'output':'','label':false}", "u:Be brief.|a:"},
        {"{'instruction':'Who?','input':'','context':'Ann did.','output':'Ann','system':' '}", "s: |u:Who?|a:Ann"},
        {"{'question':'Shift?','answer':'#### Use\\na << 1 or b >> 1'}", "u:Shift?|a:<parts>"},
        {"[" USER("q") ",{'role':'assistant','content':'a','weight':0}]", "u:q|a:a"},
        {"{'messages':[" USER("q") "],'chosen':'a'}", "u:q"},
    };
    check("a.jsonl", &OWN_CONVERSATIONS, (DataReading){.is_older = true}, cases, COUNT_OF(cases));
}

// ---- Tokens ----

static void add_trained_text(const Chats *chats, size_t index, const Tokenizer *tokenizer, Text *out) {
    Chat chat = chats->chats.items[index];
    for (const int32_t *at = chats->tokens.items + chat.begin; at < chats->tokens.items + chat.begin + chat.size; at++)
        if (masked_token_loss_mask(*at)) tokenizer_decode(tokenizer, &(int32_t){masked_token_id(*at)}, 1, out);
}

TEST(pairs_stay_together) {
    AUTO(text_free) Text table = {0};
    text_add(&table, "prompt,chosen,rejected\n");
    for (int i = 0; i < 40; i++)
        text_printf(&table, "%.*s,+%d,-%d\n", i == 3 ? 40 : 1, "0 1 2 3 4 5 6 7 8 9 8 7 6 5 4 3 2 1 0 1 2", i, i);
    AUTO_FREE char *path = file_of("a.csv", table.items);
    Tokenizer *tokenizer = golden_tokenizer();
    AUTO(pairs_free) Pairs pairs = {0};
    AUTO(pairs_free) Pairs held_out = {0};
    OK(pairs_read(&pairs, &(Strings){&path, 1, 1}, tokenizer, 16));
    assert_int_equal(pairs.chosen.skipped, 1);
    pairs_draw_hold_out(&pairs, 1, 1000, &held_out);
    assert_int_equal(pairs.rejected.chats.count, 37);
    assert_int_equal(held_out.rejected.chats.count, 2);
    for (size_t i = 0; i < 39; i++) {
        const Pairs *from = i < 37 ? &pairs : &held_out;
        AUTO(text_free) Text chosen = {0};
        AUTO(text_free) Text rejected = {0};
        add_trained_text(&from->chosen, i % 37, tokenizer, &chosen);
        add_trained_text(&from->rejected, i % 37, tokenizer, &rejected);
        assert_true(chosen.items[0] == '+' && rejected.items[0] == '-');
        assert_string_equal(chosen.items + 1, rejected.items + 1);
    }
    tokenizer_free(tokenizer);
}

static Chats numbered_chats(const int *file_sizes, int files) {
    Chats chats = {0};
    for (int file = 0; file < files; file++) {
        for (int i = 0; i < file_sizes[file]; i++) {
            PUSH(&chats.chats, (Chat){.begin = chats.tokens.count, .size = 1, .file = file});
            PUSH(&chats.tokens, 1000 * file + i);
        }
    }
    return chats;
}

TEST(validation_is_drawn_from_every_file) {
    static const int sizes[] = {300, 4, 100};
    int64_t sum_before = -1;
    for (uint64_t seed = 0; seed < 5; seed++) {
        AUTO(chats_free) Chats chats = numbered_chats(sizes, 3);
        AUTO(chats_free) Chats held_out = {0};
        chats_draw_hold_out(&chats, seed, 1000, &held_out);
        int counts[3] = {0};
        int64_t sum = 0;
        for (size_t i = 0; i < held_out.tokens.count; i++) {
            counts[held_out.tokens.items[i] / 1000]++;
            sum += held_out.tokens.items[i];
        }
        assert_int_equal(chats.chats.count, 404 - 21);
        assert_int_equal(counts[1], 1);
        assert_in_range(counts[2], 4, 6);
        assert_true(sum != sum_before);
        sum_before = sum;

        AUTO(chats_free) Chats again = numbered_chats(sizes, 3);
        drop_overlap(&again, &held_out, NULL, NULL, PURPOSE_VALIDATION);
        assert_int_equal(again.chats.count, chats.chats.count);
        assert_memory_equal(again.chats.items, chats.chats.items, chats.chats.count * sizeof(Chat));
    }
}

RUN_TESTS(ONCE(each_field_is_used_or_named), ONCE(only_what_is_meant_is_trained_on),
          ONCE(an_odd_record_is_skipped_unless_most_are), ONCE(a_tables_columns_are_found),
          ONCE(a_prompt_needs_no_answer), ONCE(pairs_come_in_each_of_trls_shapes),
          ONCE(an_older_run_keeps_its_misreadings), ONCE(pairs_stay_together),
          ONCE(validation_is_drawn_from_every_file))
