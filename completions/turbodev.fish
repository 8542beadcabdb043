# Tab completion for turbodev in fish. Copy this file to ~/.config/fish/completions/.
complete --command turbodev --no-files --keep-order \
    --arguments '(turbodev --complete (commandline --current-process --cut-at-cursor) 2>/dev/null)'
complete --command turbodev --long-option cwd --long-option add-dir --exclusive \
    --arguments '(__fish_complete_directories)'
complete --command turbodev --long-option output-schema --require-parameter --force-files \
    --condition '__fish_seen_subcommand_from ask'
complete --command turbodev --long-option output --short-option o --require-parameter --force-files \
    --condition '__fish_seen_subcommand_from export'
