// Files of tensors: torch.save's zip with its pickle, and safetensors.
#include "formats/safetensors.h"
#include "formats/torch.h"
#include "fuzz/fuzz.h"

static void read_tensor(StoredTensor tensor, DType dtype) {
    if (type_count(tensor.shape) > 1 << 12) return;
    AUTO_FREE void *values = allocate(type_count(tensor.shape), dtype_size(dtype));
    tensor_read(&tensor, dtype, values);
}

static bool read_all(Slice file, bool (*read)(Slice, TensorSet *)) {
    AUTO_FREE char *copy = memcpy(allocate(file.size, 1), file.data, file.size);
    AUTO(tensors_free) TensorSet set = {0};
    if (!read((Slice){copy, file.size}, &set)) return false;
    for (size_t i = 0; i < MIN(set.tensors.count, 16); i++) {
        REQUIRE(tensors_find(&set, set.tensors.items[i].name));
        tensor_is_dense(&set.tensors.items[i]);
        read_tensor(set.tensors.items[i], F32);
        read_tensor(set.tensors.items[i], i % 2 ? BF16 : I32);
    }
    return true;
}

static void add_words(Text *out, const uint32_t *words, size_t count) { text_append(out, words, 4 * count); }
#define ADD_WORDS(out, ...) add_words(out, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}) / 4)

// Stored, and with zero for a checksum.
static void add_zip_entry(Text *zip, Text *directory, const char *name, Slice contents) {
    uint32_t size = contents.size, name_size = strlen(name);
    ADD_WORDS(directory, 0x02014B50, 0, 0, 0, 0, size, size, name_size, 0, 0);
    text_append(directory, "\0", 2);
    ADD_WORDS(directory, zip->count);
    text_add(directory, name);
    ADD_WORDS(zip, 0x04034B50, 0, 0);
    text_append(zip, "\0", 2);
    ADD_WORDS(zip, 0, size, size, name_size);
    text_add(zip, name);
    text_append(zip, contents.data, size);
}

// A bare pickle gets an archive around it, since a change of its length would break one that came with it.
bool fuzz_torch(Slice input) {
    if (!input.size || input.data[0] != '\x80') return read_all(input, torch_read_tensors);
    AUTO(arena_free) Arena arena = {0};
    pickle_read(input, (const char *[]){"tiktoken.core.Encoding", NULL}, &arena);
    AUTO(text_free) Text zip = {0};
    AUTO(text_free) Text directory = {0};
    char storage[96];
    for (size_t i = 0; i < sizeof storage; i++) storage[i] = (char)(i * 83 + 124);
    add_zip_entry(&zip, &directory, "a/data.pkl", input);
    add_zip_entry(&zip, &directory, "a/data/0", (Slice){storage, sizeof storage});
    uint32_t start = zip.count;
    text_append(&zip, directory.items, directory.count);
    ADD_WORDS(&zip, 0x06054B50, 0, 0x00020002, directory.count, start);
    text_append(&zip, "\0", 2);
    return read_all(text_slice(&zip), torch_read_tensors);
}

// Two parts are the header and the data, and the header's length is put before them.
bool fuzz_safetensors(Slice input) {
    Slice header = take_part(&input);
    AUTO(text_free) Text file = {0};
    if (input.size) text_append(&file, &(uint64_t){header.size}, 8);
    text_append(&file, header.data, header.size);
    text_append(&file, input.data, input.size);
    return read_all(text_slice(&file), safetensors_read);
}
