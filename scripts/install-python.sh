#!/bin/sh
# Usage: install-python.sh VENV REQUIREMENTS
# Makes a Python environment for tests or linters, unless it already has these requirements.
set -eu

venv=$1
requirements=$2
cmp -s "$requirements" "$venv/requirements.txt" && exit 0

echo "Installing into $venv with pip: $(paste -sd ' ' "$requirements")"
python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --requirement "$requirements"
cp "$requirements" "$venv/requirements.txt"
