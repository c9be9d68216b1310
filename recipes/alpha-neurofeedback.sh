#!/bin/sh
# Hear your alpha rhythm as a tone that rises with it.
#
#   neuro recipes run alpha-neurofeedback [DURATION]
#   FIELD=O1.alpha WAV=practice.wav neuro recipes run alpha-neurofeedback 2m
#
# Closing your eyes raises alpha by itself, so keep them the same way throughout.
# Blinks and bad contact are silent. The stretch is labelled "alpha feedback".
# Needs: a running session; pw-play, paplay, aplay or SoX, unless WAV is set.
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

: "${DURATION:=10m}"
: "${FIELD:=alpha}" # a band, overall or at one electrode
: "${SMOOTH:=1s}"   # longer is calmer, and lags more
: "${WAV:=}"        # write this file in place of playing

need_session
neuro label 'alpha feedback' >/dev/null
on_exit() { neuro label 'feedback over' >/dev/null 2>&1; }

tell "Let the tone rise. Ctrl-C ends it."
neuro stream eeg --for "${1:-$DURATION}" |
    neuro metrics --only bands --hop 0.1 --smooth "$SMOOTH" |
    neuro tone "$FIELD" ${WAV:+--out "$WAV"} >/dev/null &
wait $!
tell "See it with: neuro session 'last#label:alpha feedback'"
