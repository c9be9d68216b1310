#!/bin/sh
# Train a mental command, and press a key with it.
#
#   neuro recipes run think-to-press [SOURCE]             # like epoc, or sim to try it
#   KEY=Return PRESS='wtype -k' neuro recipes run think-to-press
#   RETRAIN=yes neuro recipes run think-to-press
#
# The first run cues push and rest for six minutes, and trains the decoder named push. Later runs
# reuse it. Hold the thought for about 4 s to press the key, which goes to whichever window has
# the focus. A decoder that is not usable presses nothing. For false pushes, see: neuro help decoders
# Needs: a SOURCE or a running session; the train extra; xdotool, or another program in PRESS.
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

: "${KEY:=space}"
: "${PRESS:=xdotool key}"
: "${ROUNDS:=15}"
: "${RETRAIN:=}"
export KEY PRESS

is_usable() { neuro train --show push --json 2>/dev/null | grep -q '"verdict": *"usable"'; }

need "${PRESS%% *}"
if [ $# -gt 0 ]; then
    neuro start "$@" >/dev/null
    on_exit() { neuro stop >/dev/null; }
fi
need_session

if [ -n "$RETRAIN" ] || ! is_usable; then
    exec 3<&0 # a background job has no keyboard unless it is handed one
    neuro protocol run train-push -p "rounds=$ROUNDS" --text <&3 >&2 &
    wait $!
    is_usable || fail "there is no usable decoder; check the contact, or try another thought or more ROUNDS"
fi

if neuro status --json | grep -q '"simulated": *true'; then # it pushes only when it is told to
    printf '%s\n' '[[step]]' 'repeat = 200' 'steps = [' \
        '{ text = "Rest, with your eyes open.", duration = "12s" },' \
        '{ text = "Push.", duration = "8s" }]' >"$work/simulated-pushes.toml"
    neuro protocol run "$work/simulated-pushes.toml" --no-notify >/dev/null &
fi

tell "A push presses $KEY. Ctrl-C ends it."
# shellcheck disable=SC2016
neuro stream | neuro decode push --push push | neuro when "gesture == 'push'" --each --exec '$PRESS "$KEY"' &
wait $!
