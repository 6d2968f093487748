#!/usr/bin/env bash
# tests/fuzz/run.sh SECONDS [TARGET...] runs each libFuzzer target that long, under ASan and UBSan; by default all.
# The corpus grows in build/fuzz/corpus, and an input that breaks something is left in build/fuzz/found.
set -euo pipefail
cd "$(dirname "$0")/../.."
seconds=${1:?usage: tests/fuzz/run.sh SECONDS [TARGET...]}
shift

scripts/install-packages.sh build test fuzz
scripts/install-python.sh build/venv tests/requirements.txt
CC=clang-14 CFLAGS=-fsanitize=fuzzer-no-link cmake -S . -B build/fuzz -G Ninja --log-level=NOTICE \
    -DNANOCHAT_XLA=OFF -DNANOCHAT_TESTS=ON -DNANOCHAT_SANITIZE=address,undefined
cmake --build build/fuzz --target fuzzer
build/venv/bin/python tests/fuzz/seeds.py build/fuzz/corpus

cd build/fuzz
mkdir -p found
[ $# -gt 0 ] || { cd corpus && set -- * && cd ..; }
for target in "$@"; do
    # Readers of files are fuzzed through files, which are quickest in memory.
    FUZZ_TARGET=$target TMPDIR=/dev/shm tests/fuzzer -max_total_time="$seconds" -max_len=6000 -timeout=60 \
        -rss_limit_mb=4096 -print_final_stats=1 -artifact_prefix="found/$target-" "corpus/$target"
done
