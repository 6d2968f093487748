// Readers of binary files, given cut and corrupted copies of good ones. Under a sanitizer this finds bad reads.
#include "support/support.h"

#include "base/random.h"
#include "formats/parquet.h"
#include "formats/safetensors.h"
#include "formats/torch.h"

static bool read_every_tensor(Slice bytes, bool (*read)(Slice, TensorSet *)) {
    AUTO(tensors_free) TensorSet set = {0};
    bool ok = read(bytes, &set);
    for (size_t i = 0; ok && i < set.tensors.count; i++) {
        AUTO_FREE float *values = NEW(float, type_count(set.tensors.items[i].shape));
        tensor_read(&set.tensors.items[i], F32, values);
    }
    return ok;
}

static bool read_torch(Slice bytes) { return read_every_tensor(bytes, torch_read_tensors); }
static bool read_safetensors(Slice bytes) { return read_every_tensor(bytes, safetensors_read); }

static bool read_pickle(Slice bytes) {
    AUTO(arena_free) Arena arena = {0};
    return pickle_read(bytes, (const char *[]){"tiktoken.core.Encoding", NULL}, &arena);
}

static bool read_parquet(Slice bytes) {
    Parquet *parquet = parquet_open(bytes);
    bool ok = parquet;
    for (size_t group = 0; ok && group < parquet_group_count(parquet); group++) {
        AUTO_JSON json_t *rows = parquet_read_group(parquet, group, (const char *[]){"text", NULL});
        ok = rows;
    }
    parquet_close(parquet);
    return ok;
}

static void damage(const char *path, bool (*read)(Slice)) {
    AUTO(file_unmap) Slice good = {0};
    OK(file_map(path, &good) && read(good));
    Random random = {3};
    int refused = 0;
    for (int round = 0; round < 300; round++) {
        size_t size = random_below(&random, good.size);
        AUTO_FREE char *cut = memcpy(allocate(size, 1), good.data, size);
        CHECK(!read((Slice){cut, size}), "%s was read when cut to %zu bytes", path, size);
        AUTO_FREE char *changed = memcpy(allocate(good.size, 1), good.data, good.size);
        size_t at = random_below(&random, MIN(good.size, 2000)); // headers and footers lie near the ends
        changed[round % 2 ? at : good.size - 1 - at] = (char)random_bits(&random);
        refused += !read((Slice){changed, good.size});
    }
    assert_true(refused > 10);
}

TEST(torch_archives) { damage(GOLDEN "revisions/2025-10/model_000001.pt", read_torch); }
TEST(safetensors_files) { damage(GOLDEN "weights.safetensors", read_safetensors); }
TEST(pickles) { damage(GOLDEN "home/tokenizer/tokenizer.pkl", read_pickle); }
TEST(parquet_files) { damage(GOLDEN "home/base_data_climbmix/shard_00002.parquet", read_parquet); }

TEST(both_formats_hold_the_same_weights) {
    AUTO(tensors_free) TensorSet ours = {0};
    AUTO(tensors_free) TensorSet theirs = {0};
    OK(tensors_add_file(&ours, GOLDEN "weights.safetensors"));
    OK(tensors_add_file(&theirs, GOLDEN "home/base_checkpoints/start/model_000000.pt"));
    assert_int_equal(theirs.tensors.count, 35);
    for (size_t i = 0; i < theirs.tensors.count; i++) {
        const StoredTensor *a = &theirs.tensors.items[i], *b = tensors_find(&ours, a->name);
        CHECK(b && same_shape(a->shape, b->shape), "%s differs", a->name);
        assert_memory_equal(a->data, b->data, type_bytes(a->shape));
    }
}

RUN_TESTS(ONCE(torch_archives), ONCE(safetensors_files), ONCE(pickles), ONCE(parquet_files),
          ONCE(both_formats_hold_the_same_weights))
