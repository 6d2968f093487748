# shellcheck shell=bash
# Completion for bash. The program knows its own flags, and fails where a file's name is wanted.
_nanochat() {
    local words=() word offers
    # bash makes three words of --a=b, and replaces only the last.
    for word in "${COMP_WORDS[@]:1:COMP_CWORD}"; do [[ $word == = ]] || words+=("$word"); done
    [[ ${COMP_WORDS[COMP_CWORD]} != = ]] || words+=("")
    COMPREPLY=()
    if ! offers=$("${1/#\~/$HOME}" --complete "${words[@]}" 2>/dev/null); then
        compopt -o default
    elif [[ $offers ]]; then
        while IFS=$'\t' read -r word _; do COMPREPLY+=("$word"); done <<<"$offers"
    fi
}
complete -F _nanochat nanochat
