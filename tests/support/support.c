#include "support/support.h"

#include "device/open.h"
#include "tokenizer/store.h"

static Device *devices[2];
static char *folder;

void stop_test(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(file, line);
    abort();
}

Device *test_device(const char *name) {
    Device **device = &devices[strcmp(name, "cpu") != 0];
    if (!*device) OK(*device = device_open((DeviceOptions){.name = name}));
    return *device;
}

int start_tests(void **state) {
    (void)state;
    folder = make_temporary_folder(NULL);
    return !folder || setenv("NANOCHAT_BASE_DIR", folder, 1);
}

int end_tests(void **state) {
    (void)state;
    for (int i = 0; i < COUNT_OF(devices); i++) device_close(devices[i]);
    remove_tree(folder);
    free(folder);
    return 0;
}

double largest_error(const float *actual, const float *expected, int64_t count) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        double error = actual[i] == expected[i] ? 0 : fabs((double)actual[i] - expected[i]);
        largest = isnan(error) ? INFINITY : fmax(largest, error);
    }
    return largest;
}

double relative_error(const float *actual, const float *expected, int64_t count) {
    double error = 0, norm = 0;
    for (int64_t i = 0; i < count; i++) {
        error += pow((double)actual[i] - expected[i], 2);
        norm += pow(expected[i], 2);
    }
    return error == 0 ? 0 : sqrt(error / norm);
}

json_t *golden_cases(void) {
    json_t *cases = json_read_object(GOLDEN "cases.json");
    OK(cases);
    return cases;
}

void *golden_tensor(const char *name, DType dtype) {
    AUTO(tensors_free) TensorSet set = {0};
    OK(tensors_add_file(&set, GOLDEN "expected.safetensors"));
    const StoredTensor *tensor = tensors_find(&set, name);
    CHECK(tensor, "no golden tensor %s", name);
    void *data = allocate(type_count(tensor->shape), dtype_size(dtype));
    tensor_read(tensor, dtype, data);
    return data;
}

Model *golden_model(Device *device) {
    AUTO(checkpoint_close) Checkpoint checkpoint = {0};
    OK(checkpoint_open(&checkpoint, (ModelChoice){.path = GOLDEN "home/base_checkpoints/start", .step = -1}));
    Model *model = checkpoint_model(&checkpoint, &checkpoint.config, device, (ModelOptions){0});
    OK(model);
    return model;
}

Tokenizer *golden_tokenizer(void) {
    Tokenizer *tokenizer = tokenizer_load(GOLDEN "home/tokenizer");
    OK(tokenizer);
    return tokenizer;
}

Ints ints_of_json(const json_t *array) {
    Ints ints = {0};
    for (size_t i = 0; i < json_array_size(array); i++)
        PUSH(&ints, (int32_t)json_integer_value(json_array_get(array, i)));
    return ints;
}

char *temporary_file(const char *name, Slice contents) {
    char *path = path_join(folder, name);
    OK(write_file(path, contents));
    return path;
}

void assert_ints_equal(const Ints *actual, const json_t *expected) {
    CHECK(json_is_array(expected), "the golden case is missing");
    assert_int_equal(actual->count, json_array_size(expected));
    for (size_t i = 0; i < actual->count; i++)
        assert_int_equal(actual->items[i], json_integer_value(json_array_get(expected, i)));
}
