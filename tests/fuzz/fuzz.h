// What the fuzzers share. A target gives one input to a family of parsers, and aborts if they break a promise.
#pragma once

#include "base/random.h"
#include "tokenizer/tokenizer.h"

typedef bool Target(Slice input); // true if the parsers took it
Target fuzz_torch, fuzz_safetensors, fuzz_parquet, fuzz_archive, fuzz_text, fuzz_table, fuzz_bundle, fuzz_tokenizer,
    fuzz_model, fuzz_calculator, fuzz_request, fuzz_dump, fuzz_jinja, fuzz_markdown, fuzz_schema;

Target *target_named(const char *name); // NULL if there is none
void claim_little_memory(void);
bool target_run(Target *target, Slice input);

// An input that stands for several files has this between them.
#define PART_BREAK "\n#part\n"
Slice take_part(Slice *input);

// Changes bytes, or a value in a part that is JSON. Coverage cannot lead a fuzzer through jansson, which isn't ours.
void mutate_bytes(Random *random, Text *input);
bool mutate_json(Random *random, Text *input);

const char *scratch_folder(void);
const char *scratch_file(const char *name, Slice contents); // removed after this input
const Tokenizer *byte_tokenizer(void);                      // with nanochat's pattern and special tokens

#define REQUIRE(condition) ((condition) ? (void)0 : promise_broken(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void promise_broken(const char *file, int line, const char *condition);
