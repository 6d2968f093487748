# Completion for fish. The program knows its own flags, and fails where a file's name is wanted.
function __nanochat_offers
    set -l words (commandline --cut-at-cursor --tokenize --current-process)
    set -l typed (commandline --cut-at-cursor --current-token)
    $words[1] --complete $words[2..-1] "$typed" 2>/dev/null
end
complete --command nanochat --no-files --arguments '(__nanochat_offers)'
complete --command nanochat --force-files --condition 'not __nanochat_offers >/dev/null'
