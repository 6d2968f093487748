// Compares a corpus's training text with its validation and test files, and decides what to do about what they share.
#include "data/corpus.h"
#include "data/remarks.h"
#include "os/progress.h"

enum { SECONDS_BEFORE_NOTE = 3 };
static const double NEARLY_ALL = 0.9; // of the training text, so that cutting it would leave only scraps

typedef enum { ADD_HELD_OUT, COUNT_COPIES, MEASURE_CUTS } Reading;

typedef struct {
    SharedText *shared;
    int64_t training_bytes, cut_bytes;
} Comparison;

static bool compare_document(Comparison *comparison, Reading reading, Slice document) {
    if (reading == ADD_HELD_OUT) return shared_text_add(comparison->shared, document);
    if (reading == COUNT_COPIES) {
        shared_text_count(comparison->shared, document);
        return true;
    }
    size_t kept = shared_text_cut(comparison->shared, (char *)document.data, document.size); // the batch is ours
    comparison->training_bytes += (int64_t)document.size;
    comparison->cut_bytes += (int64_t)(document.size - kept);
    return true;
}

static bool read_text(Comparison *comparison, Reading reading, Span span) {
    AUTO(document_batch_free) DocumentBatch batch = {0};
    Documents *documents = documents_open(span, DOCUMENT_CAP);
    bool ok;
    do {
        ok = documents_read(documents, &batch);
        for (size_t i = 0; ok && i < batch.count; i++) ok = compare_document(comparison, reading, batch.documents[i]);
    } while (ok && batch.count);
    documents_close(documents);
    return ok;
}

// A file that can't be read as text shares none. If the run needs it, its fault is reported then.
static bool add_files(Comparison *comparison, const Corpus *corpus, const Strings *files, size_t first) {
    for (size_t i = first; i < files->count; i++) {
        Span span = span_of_files(files, i, i + 1);
        span.reading = &corpus->validation_reading;
        if (!read_text(comparison, ADD_HELD_OUT, span) && error_kind() == ERROR_MEMORY) return false;
    }
    return true;
}

// Fills the corpus's `shared` and `shared_bytes`. `share` gets the part of the training text that those are.
static bool compare(Corpus *corpus, const Strings *test_files, double *share) {
    shared_text_free(&corpus->shared);
    corpus->shared_bytes = 0;
    Span training = corpus_training_text(corpus);
    Comparison comparison = {.shared = &corpus->shared};
    if (!add_files(&comparison, corpus, &corpus->files, corpus->training_files)) return false;
    if (!add_files(&comparison, corpus, test_files, 0)) return false;
    bool has_held_out = corpus->shared.documents.keys.count > 0;
    if (has_held_out && !read_text(&comparison, COUNT_COPIES, training)) return false;
    if (corpus->shared.has_any && !read_text(&comparison, MEASURE_CUTS, training)) return false;

    corpus->shared_bytes = comparison.cut_bytes;
    *share = (double)comparison.cut_bytes / (double)MAX(1, comparison.training_bytes);
    if (!corpus->shared_bytes) shared_text_free(&corpus->shared);
    return true;
}

static void drop_validation_files(Corpus *corpus) {
    while (corpus->files.count > corpus->training_files) {
        corpus->files.count--;
        free(corpus->files.items[corpus->files.count]);
    }
}

static bool keep_apart(Corpus *corpus) {
    double share;
    if (!compare(corpus, &corpus->test_files, &share)) return false;
    if (share >= NEARLY_ALL) {
        // Without the test files, to see which of the two has it.
        if (corpus->test_files.count && !compare(corpus, &(Strings){0}, &share)) return false;
        bool is_in_validation = share >= NEARLY_ALL;
        note_overlap(1, 1, is_in_validation ? PURPOSE_VALIDATION : PURPOSE_TESTING);
        if (is_in_validation) {
            drop_validation_files(corpus);
            return keep_apart(corpus);
        }
    }
    if (corpus->shared_bytes)
        note("Not training on %s kB (%.2g%% of the text), since that is in the validation or test data too",
             figure_of((double)corpus->shared_bytes / 1e3).text, 100 * share);
    return true;
}

bool corpus_keep_apart(Corpus *corpus) {
    if (corpus->is_shards || corpus->training_reading.is_older) return true;
    LateNote *late = late_note_start(SECONDS_BEFORE_NOTE, "Comparing the text with the validation and test data");
    bool ok = keep_apart(corpus);
    late_note_cancel(late);
    return ok;
}
