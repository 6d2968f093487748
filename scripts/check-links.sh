#!/bin/sh
# Every relative link in the Markdown files must name a file that exists, and every anchor one of its headings.
set -eu
cd "$(dirname "$0")/.."

prose() { awk '/^ *```/ { in_code = !in_code } !in_code' "$1"; }

# As GitHub makes them from headings.
anchors() { prose "$1" | sed -n 's/^##* //p' | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'; }

broken=$(git ls-files --cached --others --exclude-standard '*.md' | while read -r page; do
    prose "$page" | grep -o '\]([^) ]*)' | sed 's/^..//; s/.$//' | grep -v '^[a-z]*:' | while read -r link; do
        file=${link%%#*}
        target=$(dirname "$page")/${file:-$(basename "$page")}
        if [ ! -e "$target" ]; then
            echo "$page: $link names no file"
        elif [ "$link" != "$file" ] && ! anchors "$target" | grep -qxF -- "${link#*#}"; then
            echo "$page: $link names no heading"
        fi
    done
done)
[ -z "$broken" ] || {
    echo "$broken"
    exit 1
}
