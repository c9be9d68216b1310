#!/bin/sh
# Be told at your desk when drowsiness stays high.
#
#   neuro recipes run drowsiness-alarm [THRESHOLD]
#   SPEAK=yes HOLD=20s neuro recipes run drowsiness-alarm 0.65
#
# NOT FOR DRIVING, machines, or anything else where a missed alarm could hurt someone.
# The score is a ratio of bands that rises as sleep begins (neuro help scores). You are also
# told when it cannot be watched: at lasting bad contact, a stall, or the session's end.
# Needs: a running session; espeak-ng or say, if SPEAK is set.
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

threshold=${1:-0.7} # 0 to 1; pick one above what `neuro top` shows while you are alert
: "${HOLD:=10s}"
: "${COOLDOWN:=2m}"
: "${SPEAK:=}"

need_session
tell "Watching for drowsiness above $threshold. Not for driving. Ctrl-C ends it."
neuro when 'quality < 0.5' --for "$HOLD" --cooldown "$COOLDOWN" |
    neuro notify 'Drowsiness is not being watched' 'Check the headset: its contact is bad.' --urgent ${SPEAK:+--speak} &
neuro when "drowsiness > $threshold" --for "$HOLD" --cooldown "$COOLDOWN" |
    neuro notify 'Drowsiness alarm' --on trigger,state --urgent ${SPEAK:+--speak} &
wait $!
