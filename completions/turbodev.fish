# Tab completion for turbodev in fish. Copy this file to ~/.config/fish/completions/.
complete --command turbodev --no-files --keep-order \
    --arguments '(turbodev --complete (commandline --current-process --cut-at-cursor) 2>/dev/null)'
complete --command turbodev --long-option cwd --exclusive --arguments '(__fish_complete_directories)'
