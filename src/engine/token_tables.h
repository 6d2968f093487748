// What penalties and biases need to know of each row: a number for every token of the vocabulary. These tables are far
// larger than a feed, so they are variables, and one is sent only for a launch in which some row reads it.
//
// They are dense because a TPU is slow to scatter a list of tokens, and quick to combine whole rows.
#pragma once

#include "engine/job.h"
#include "graph/device.h"

typedef enum {
    TABLE_COUNTS, // i32: twice the times that the reply has the token, plus 1 if the prompt has it
    TABLE_BIASES, // f32
    TOKEN_TABLES
} TokenTable;
enum { IN_PROMPT = 1, ONCE_IN_REPLY = 2 };

// The host's memory for the tables, which all of an engine's launches share.
typedef struct {
    int64_t max_rows, vocab_size; // the rows of all chips together
    void *memory[TOKEN_TABLES];   // each [max_rows, V], or NULL until a launch needs it
} TableMemory;
void table_memory_free(TableMemory *memory);

// The tables of one launch.
typedef struct {
    const TableMemory *memory;
    Variable *variables[TOKEN_TABLES]; // each [N, V] on every chip
    bool is_stale[TOKEN_TABLES];       // the device lacks some row that was set
} TokenTables;
bool token_tables_init(TokenTables *tables, TableMemory *memory, Device *device, int64_t rows_per_chip);
void token_tables_free(TokenTables *tables);

// `row` counts through all chips. A table that the job doesn't read keeps what it had.
void token_tables_set_row(TokenTables *tables, int64_t row, const Job *job);
bool token_tables_send(TokenTables *tables);
