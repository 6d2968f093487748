// Holds a job's reply to a grammar, such as a JSON schema's:
//
//     Matcher *matcher = matcher_new(grammar, vocabulary);
//     job.constraint = matcher_constraint(matcher);
#pragma once

#include "engine/constraint.h"
#include "schema/matcher.h"

// It borrows the matcher, which serves this one job. A matcher that reaches a limit ends it with FINISH_DEAD_END.
Constraint matcher_constraint(Matcher *matcher);
