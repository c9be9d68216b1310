#!/bin/sh
# Show your scores in a second status line of tmux.
#
#   neuro recipes run tmux-bar on
#   neuro recipes run tmux-bar off
#
# It changes the running tmux and no file. To keep it, add this to ~/.tmux.conf:
#   run-shell 'neuro recipes run tmux-bar on'
# It refreshes at tmux's status-interval. Whoever sees your screen sees your scores.
# Needs: tmux 2.9 or newer, running.
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

: "${STYLE:=align=right}" # or like align=left,fg=cyan

is_ours() { tmux show -gv 'status-format[1]' | grep -q 'status --line'; }

case ${1:-} in on | off) ;; *) usage ;; esac
need tmux
lines=$(tmux show -gv status) || fail "start tmux first"

if [ "$1" = on ]; then
    [ "$lines" = on ] || is_ours ||
        fail "tmux's status is '$lines'; put #(neuro status --line) in it where you like"
    # The server's PATH and variables need not be this shell's.
    for name in NEURO_HOME NEURO_SESSION; do
        if value=$(printenv "$name"); then tmux set-environment -g "$name" "$value"; fi
    done
    tmux set -g 'status-format[1]' "#[$STYLE]#('$(command -v neuro)' status --line)"
    tmux set -g status 2
elif is_ours; then
    tmux set -g status on
    tmux set -gu 'status-format[1]'
fi
