// Fills in the tables of counts and biases, and sends them to the device.
#include "engine/token_tables.h"

static const DType TABLE_DTYPES[TOKEN_TABLES] = {[TABLE_COUNTS] = I32, [TABLE_BIASES] = F32};

static size_t table_bytes(const TableMemory *memory, TokenTable table) {
    return type_bytes(TYPE(TABLE_DTYPES[table], memory->max_rows, memory->vocab_size));
}

void table_memory_free(TableMemory *memory) {
    for (TokenTable table = 0; table < TOKEN_TABLES; table++)
        if (memory->memory[table]) pages_free(memory->memory[table], table_bytes(memory, table));
}

bool token_tables_init(TokenTables *tables, TableMemory *memory, Device *device, int64_t rows_per_chip) {
    *tables = (TokenTables){.memory = memory};
    for (TokenTable table = 0; table < TOKEN_TABLES; table++) {
        if (!memory->memory[table]) memory->memory[table] = pages_new_sparse(table_bytes(memory, table));
        if (!memory->memory[table]) return false;
        Type type = TYPE(TABLE_DTYPES[table], device->replicas * rows_per_chip, memory->vocab_size);
        if (device->shares_memory) {
            tables->variables[table] = variable_borrow(device, type, memory->memory[table]);
        } else {
            tables->variables[table] = variable_new_sharded(device, type);
            tables->is_stale[table] = true; // an accelerator would compile a program to clear an unwritten variable
        }
    }
    return true;
}

void token_tables_free(TokenTables *tables) {
    for (TokenTable table = 0; table < TOKEN_TABLES; table++) variable_free(tables->variables[table]);
}

static void *cleared_row(TokenTables *tables, TokenTable table, int64_t row) {
    size_t row_bytes = tables->memory->vocab_size * dtype_size(TABLE_DTYPES[table]);
    tables->is_stale[table] = true;
    return memset((char *)tables->memory->memory[table] + row * row_bytes, 0, row_bytes);
}

void token_tables_set_row(TokenTables *tables, int64_t row, const Job *job) {
    if (has_penalties(job->sampling)) {
        int32_t *counts = cleared_row(tables, TABLE_COUNTS, row);
        for (size_t i = 0; i < job->prompt_size; i++) counts[job->tokens.items[i]] = IN_PROMPT;
        for (size_t i = job->prompt_size; i < job->tokens.count; i++) counts[job->tokens.items[i]] += ONCE_IN_REPLY;
    }
    if (job->bias_count > 0) {
        float *biases = cleared_row(tables, TABLE_BIASES, row);
        for (size_t i = 0; i < job->bias_count; i++) biases[job->biases[i].token] += job->biases[i].bias;
    }
}

bool token_tables_send(TokenTables *tables) {
    for (TokenTable table = 0; table < TOKEN_TABLES; table++) {
        Variable *variable = tables->variables[table];
        if (!tables->is_stale[table] || variable->is_borrowed) continue;
        if (!variable_write(variable, tables->memory->memory[table])) return false;
        tables->is_stale[table] = false;
    }
    return true;
}
