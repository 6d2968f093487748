#include "chat/messages.h"
#include "formats/parquet.h"
#include "fuzz/fuzz.h"

bool fuzz_parquet(Slice input) {
    static const char *const columns[] = {"text", "messages", "a", "b", "c", NULL};
    Parquet *parquet = parquet_open(input);
    bool ok = parquet;
    for (size_t group = 0; ok && group < parquet_group_count(parquet); group++) {
        AUTO_JSON json_t *rows = parquet_read_group(parquet, group, columns);
        ok = rows;
        REQUIRE(!ok || (int64_t)json_array_size(rows) == parquet_group_rows(parquet, group));
        for (size_t i = 0; i < MIN(json_array_size(rows), 8); i++) {
            REQUIRE(json_is_object(json_array_get(rows, i)));
            json_decref(messages_of_record(json_array_get(rows, i)));
        }
    }
    parquet_close(parquet);
    return ok;
}
