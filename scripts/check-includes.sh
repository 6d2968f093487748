#!/bin/sh
# Checks who includes whom in src/, or in the folder given:
# - Each folder may include only those before it in the list below, and only device/ may include a back end.
# - No modules may include each other in a circle. A module is a .c file together with its .h.
set -eu
cd "${1:-$(dirname "$0")/../src}"

# A line for each include, such as "xla/kernels/grid.c graph/ops.h".
list_includes() {
    grep -r --include='*.c' --include='*.h' '^#include "' . | sed 's|^\./\([^:]*\):#include "\([^"]*\)".*|\1 \2|' | sort
}

check_folder_order() {
    list_includes | awk '
        BEGIN {
            count = split("base os formats jinja net graph cpu xla device tokenizer schema chat model optim checkpoint data calibrate engine eval metrics train measure server api cli", order, " ")
            for (i = 1; i <= count; i++) rank[order[i]] = i
        }
        {
            from = $1
            to = $2
            sub(/\/.*/, "", from)
            sub(/\/.*/, "", to)
            is_known = (from in rank) && (to in rank)
            is_back_end = to == "cpu" || to == "xla"
            if (!is_known || rank[to] > rank[from] || (is_back_end && from != to && from != "device")) {
                print "src/" $1 " includes " $2 ": " from " may not include " to
                failed = 1
            }
        }
        END { exit failed }'
}

# A topological sort fails if there is a circle, and tsort then lists the modules of each on standard error.
check_circles() {
    complaints=$(list_includes | sed 's/\.[ch] / /; s/\.[ch]$//' | LC_ALL=C tsort 2>&1 >/dev/null) && return 0
    echo "$complaints" | sed 's/.*input contains a loop.*/These modules include each other in a circle:/; s/^tsort: /    /'
    return 1
}

status=0
check_folder_order || status=1
check_circles || status=1
exit $status
