// Sizes micro-batches from the examples' lengths. Nothing here depends on the step, so a resumed run packs alike.
#include "train/packed/sizes.h"

#include <math.h>

#include "train/step_memory.h"

// A longer row hardly speeds up a processor's products, and costs memory. With every weight trained, each micro-batch
// also passes over all the gradients, which takes more tokens to pay for.
enum { CPU_ADAPTER_TOKENS = 512, CPU_TOKENS = 1024 };
enum { CPU_LENGTH_GRAIN = 8, CPU_TARGETS_GRAIN = 32 }; // so that programs get used again
enum { ACCELERATOR_GRAIN = 128, XLA_CPU_GRAIN = 32 };

// XLA's attention on a packed row scores the keys of every sequence in it, so rows stay short: up to USUAL_LENGTH, or
// up to MAX_LENGTH where that takes several examples to fill without much padding. A narrow model's are shorter still:
// in a row of twice its width, attention is a third of the arithmetic of a layer's other products.
enum { SHORT_LENGTH = 256, USUAL_LENGTH = 1024, MAX_LENGTH = 2048, TOKENS_PER_CHANNEL = 2, EXAMPLES_TO_FILL = 4 };
static const double SLACK = 1.2;     // room beyond what the mean step needs, so that few steps need more
enum { SPARSE_TARGETS_DIVISOR = 4 }; // a long row has room for a target at every token, or at one in so many

bool same_packed_shape(PackedShape a, PackedShape b) {
    return a.rows == b.rows && a.is_plain == b.is_plain && row_fits(a.room, b.room) && row_fits(b.room, a.room);
}

int64_t default_micro_tokens(const Model *model) {
    if (!model->device->compiles_quickly) return useful_micro_tokens(model->device);
    return model->options.lora.rank ? CPU_ADAPTER_TOKENS : CPU_TOKENS;
}

typedef struct {
    int64_t shared; // the first tokens that all examples have in common
    int64_t longest;
    double length, targets; // means. The length leaves out `shared`
} Lengths;

static Lengths measure(const ExampleList *all) {
    Sequence first = all->items[0].sequences[0];
    Lengths lengths = {.shared = all->count > 1 ? first.size - 1 : 0};
    for (size_t i = 0; i < all->count; i++) {
        RowSize size = row_size_of(&all->items[i]);
        int64_t shared = shared_inputs(first, all->items[i].sequences[0]);
        lengths.shared = MIN(lengths.shared, shared);
        lengths.longest = MAX(lengths.longest, size.length);
        lengths.length += (double)size.length / (double)all->count;
        lengths.targets += (double)size.targets / (double)all->count;
    }
    lengths.length = fmax(1, lengths.length - (double)lengths.shared);
    return lengths;
}

static int64_t most_targets_within(const ExampleList *all, int64_t length) {
    int64_t most = 1;
    for (size_t i = 0; i < all->count; i++) {
        RowSize size = row_size_of(&all->items[i]);
        if (size.length <= length) most = MAX(most, size.targets);
    }
    return most;
}

static int64_t grain_of(const Device *device) { return device->is_accelerator ? ACCELERATOR_GRAIN : XLA_CPU_GRAIN; }

// `examples` is how many each device takes at a time.
static PackedShape fixed_shape(const Model *model, const ExampleList *all, int64_t examples, int64_t micro_tokens) {
    Lengths lengths = measure(all);
    int64_t grain = grain_of(model->device);
    int64_t tokens = MIN(micro_tokens, lengths.shared + (int64_t)(SLACK * lengths.length * (double)examples));
    int64_t to_fill = lengths.shared + (int64_t)(EXAMPLES_TO_FILL * lengths.length);
    int64_t usual = MIN(USUAL_LENGTH, MAX(SHORT_LENGTH, TOKENS_PER_CHANNEL * model->config.width));
    if (tokens <= USUAL_LENGTH) usual = tokens; // a few short rows would waste more in padding than they save
    int64_t length = MIN(tokens, MAX(usual, MIN(to_fill, MAX_LENGTH)));
    length = round_up(MAX(length, MIN(lengths.longest, USUAL_LENGTH)), grain);
    length = MAX(length, grain);

    PackedShape shape = {.rows = MAX(1, MIN(divide_up(tokens, length), micro_tokens / length))};
    double in_a_row = fmin((double)examples, fmax(1, (double)(length - lengths.shared) / lengths.length));
    int64_t targets = MAX(most_targets_within(all, length), (int64_t)(SLACK * lengths.targets * in_a_row));
    shape.room = (RowSize){
        .length = length,
        .targets = round_up(targets, grain),
        .examples = MIN(examples, 2 * (int64_t)ceil(in_a_row)),
    };
    return shape;
}

PackedShape usual_shape(const Model *model, const PackingOptions *options, int64_t micro_tokens) {
    const Device *device = model->device;
    int64_t examples = options->micro_examples ? options->micro_examples : INT32_MAX;
    if (device->compiles_quickly)
        return (PackedShape){.rows = 1,
                             .room = {.length = micro_tokens, .targets = micro_tokens, .examples = examples}};
    examples = MIN(examples, divide_up(options->per_step, device->replicas));
    return fixed_shape(model, options->all, examples, micro_tokens);
}

PackedShape shape_for_row(const Model *model, const PackingOptions *options, PackedShape usual, RowSize row) {
    bool has_pairs = options->beta > 0;
    if (model->device->compiles_quickly) {
        RowSize room = {
            .length = round_up(MAX(1, row.length), CPU_LENGTH_GRAIN),
            .targets = round_up(MAX(1, row.targets), CPU_TARGETS_GRAIN),
            .examples = round_up(row.examples, CPU_TARGETS_GRAIN),
        };
        return (PackedShape){.rows = 1, .room = room};
    }
    if (row_fits(row, usual.room)) return usual;

    // One long example, in a row of the next power of two.
    int64_t length = grain_of(model->device);
    while (length < MAX(row.length, row.targets)) length *= 2;
    if (!has_pairs) length = MIN(length, model->config.context);
    int64_t sparse = length / SPARSE_TARGETS_DIVISOR;
    RowSize room = {.length = length, .targets = sparse >= MAX(1, row.targets) ? sparse : length, .examples = 1};
    return (PackedShape){.rows = 1, .room = room, .is_plain = !has_pairs};
}
