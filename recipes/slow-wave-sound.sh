#!/bin/sh
# A quiet sound at the peak of large slow waves.
#
#   CHANNEL=AF7 sh slow-wave-sound.sh                 # a rehearsal: pulses only go to the log
#   TARGET=sound CHANNEL=AF7 DURATION=3h sh slow-wave-sound.sh
#
# CONDITION is a rough sign of deep sleep, not a sleep stage.
# Read `neuro help safety` first. It never arms anything, and disarms the target when it ends.
# Needs: a running session.
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

: "${TARGET:=log}"
: "${CHANNEL:=AF7}"
: "${BAND:=0.5-2}"
: "${AT:=0}"              # degrees; 0 is the positive peak
: "${LEAD:=100ms}"
: "${MIN_AMPLITUDE:=20}"  # microvolts, of the forecast
: "${MIN_INTERVAL:=2.5s}"
: "${CONDITION:=delta > 0.6}"
: "${VOLUME:=0.05}"       # of full scale, for the target named sound
: "${DURATION:=30m}"

set --
if [ "$TARGET" = sound ]; then set -- -p "volume=$VOLUME"; fi

on_exit() { neuro stim disarm --target "$TARGET" >/dev/null; }

keep_awake
neuro stream --for "$DURATION" |
    neuro metrics --pass --only bands --window 4s --hop 1s |
    neuro phase --band "$BAND" --channel "$CHANNEL" --at "$AT" --lead "$LEAD" \
        --min-amplitude "$MIN_AMPLITUDE" --min-interval "$MIN_INTERVAL" |
    neuro when "$CONDITION" --gate |
    neuro stim send --target "$TARGET" "$@" &
wait $!
