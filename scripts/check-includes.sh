#!/bin/sh
# Each folder of src/ may include only those before it in this list, and only device/ may include a back end.
set -eu
cd "$(dirname "$0")/../src"

grep -r '^#include "' . | awk -F '[/"]' '
    BEGIN {
        count = split("base os formats net graph cpu xla device tokenizer chat model optim checkpoint data engine eval metrics train measure server api cli", order, " ")
        for (i = 1; i <= count; i++) rank[order[i]] = i
    }
    {
        from = $2
        to = substr($0, index($0, "\"") + 1)
        sub(/\/.*/, "", to)
        is_back_end = to == "cpu" || to == "xla"
        if (!(to in rank) || rank[to] > rank[from] || (is_back_end && from != to && from != "device")) {
            print "src/" substr($0, 3) ": " from " may not include " to
            failed = 1
        }
    }
    END { exit failed }'
