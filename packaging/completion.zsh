#compdef nanochat
# Completion for zsh. The program knows its own flags, and fails where a file's name is wanted.
local output
local -a offers
if output=$(${(Q)~words[1]} --complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null); then
    offers=(${(f)output})
    offers=("${(@)offers/$'\t'/:}")
    _describe nanochat offers
else
    compset -P '--*='
    _files
fi
