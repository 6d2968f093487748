#!/bin/sh
# Runs the tests of threads under ThreadSanitizer; or, given pytest's arguments, those tests. Run `make test` first.
set -eu
cd "$(dirname "$0")/.."

cmake -S . -B build/threads -G Ninja -DNANOCHAT_XLA=OFF -DNANOCHAT_SANITIZE=thread --log-level=NOTICE
cmake --build build/threads --target nanochat
[ $# -gt 0 ] || set -- tests/cli/test_threads.py
# ThreadSanitizer cannot start where the kernel scatters addresses widely, so that is turned off if it may be.
fixed_addresses=
! setarch -R true 2>/dev/null || fixed_addresses="setarch -R"
NANOCHAT_PROGRAM=build/threads/nanochat TSAN_OPTIONS=halt_on_error=1 $fixed_addresses build/venv/bin/pytest -q "$@"
