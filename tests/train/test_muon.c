// Muon's two ways to orthogonalize.
#include "support/support.h"

#include "base/random.h"
#include "graph/ops.h"
#include "optim/muon.h"

// The weights after one step from zero, which are that step.
static float *first_step(Type type, const float *gradient, bool iterates_on_gram) {
    Graph *graph = graph_new("muon");
    Value zeros = op_constant(graph, type, 0);
    MuonState state = {zeros, zeros, op_constant(graph, muon_variance_type(type), 0)};
    MuonSettings settings = {op_scalar_like(zeros, 1), op_scalar_like(zeros, 0.9), op_scalar_like(zeros, 0)};
    graph_fetch(muon_update(state, graph_feed(graph, type), settings, (MuonMethod){F32, iterates_on_gram}).weights);
    Program *program = program_compile(test_device("cpu"), graph);
    float *weights = NEW(float, type_count(type));
    OK(program && program_run(program, FEEDS(gradient), FETCHES(weights)));
    program_free(program);
    return weights;
}

// A sum of `rank` outer products, each `decay` times as large as the last.
static float *random_gradient(Type type, int rank, double decay) {
    Random random = {7};
    int64_t m = type.dims[1], n = type.dims[2];
    float *gradient = NEW(float, m *n);
    AUTO_FREE float *row = NEW(float, n);
    for (int term = 0; term < rank; term++) {
        for (int64_t j = 0; j < n; j++) row[j] = (float)random_normal(&random);
        for (int64_t i = 0; i < m; i++) {
            float factor = (float)(pow(decay, term) * random_normal(&random));
            for (int64_t j = 0; j < n; j++) gradient[i * n + j] += factor * row[j];
        }
    }
    return gradient;
}

// The rounds magnify a small singular value a thousand times, and f32's rounding errors with it. A small batch's
// gradient has a low rank, so most of its singular values are nothing but those.
TEST(iterating_on_the_gram_matrix_gives_the_same_step) {
    const Type types[] = {TYPE(F32, 1, 72, 288), TYPE(F32, 1, 200, 100), TYPE(F32, 1, 100, 70)};
    const struct {
        int rank;
        double decay, tolerance;
    } cases[] = {{300, 1, 1e-5}, {100, 0.9, 1e-3}, {2, 1, 1e-3}};
    for (int i = 0; i < COUNT_OF(types); i++) {
        for (int j = 0; j < COUNT_OF(cases); j++) {
            AUTO_FREE float *gradient = random_gradient(types[i], cases[j].rank, cases[j].decay);
            AUTO_FREE float *plain = first_step(types[i], gradient, false);
            AUTO_FREE float *on_gram = first_step(types[i], gradient, true);
            double error = relative_error(on_gram, plain, type_count(types[i]));
            CHECK(error > 0 && error < cases[j].tolerance, "shape %d, case %d: off by %g", i, j, error);
        }
    }
}

RUN_TESTS(ONCE(iterating_on_the_gram_matrix_gives_the_same_step))
