#!/bin/sh
# The closed loop on the simulator, in a home of its own. Usage: demo.sh [DURATION]
set -eu

length=${1:-20s}
unset NEURO_SESSION NEURO_SOURCE NEURO_SUBJECT
NEURO_HOME=$(mktemp -d "${TMPDIR:-/tmp}/neuro-demo.XXXXXX")
export NEURO_HOME

clean_up() {
    trap '' INT TERM HUP
    neuro daemon stop >/dev/null || true # its readers end with it
    wait
    rm -rf "$NEURO_HOME"
}
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 141' PIPE
trap 'exit 143' TERM

cat <<'TEXT'
A simulated person closes their eyes after 6 s, and their alpha (α) rises.
Once it has been over 40% of the power for 2 s, the loop sends a pulse (⚡).

$ neuro start sim
TEXT
neuro start sim --text

cat <<'TEXT'

$ neuro stream | neuro metrics |
    neuro when 'alpha > 0.4' --for 2s --cooldown 5s | neuro stim send &
$ neuro stream metrics label stim      # watch the session meanwhile
TEXT
neuro stream --for "$length" | neuro metrics |
    neuro when 'alpha > 0.4' --for 2s --cooldown 5s | neuro stim send >"$NEURO_HOME/loop.jsonl" &
loop=$!
# In the background too, since a shell runs its traps only between foreground commands.
neuro stream metrics label stim --for "$length" --text &
wait $!
wait $loop

pulses=$(grep -c '"type":"stim".*"ok":true' "$NEURO_HOME/loop.jsonl" || true)
printf '\nThe loop sent %s pulse(s) to the log target.\n' "$pulses"
echo 'To try it yourself: make install, then neuro setup'
