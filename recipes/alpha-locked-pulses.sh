#!/bin/sh
# Pulses at one phase of the alpha rhythm.
#
#   neuro start sim && sh alpha-locked-pulses.sh      # a rehearsal: pulses only go to the log
#   neuro stim arm --target box --for 2m && TARGET=box CHANNEL=O1 sh alpha-locked-pulses.sh
#
# Read `neuro help safety` first. It never arms anything, and disarms the target when it ends.
# Needs: a running session.
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

: "${TARGET:=log}"
: "${CHANNEL:=TP9}"       # or a Laplacian, like C3-FC1,FC5,CP1,CP5
: "${BAND:=8-12}"
: "${AT:=0}"              # degrees; 0 is the peak
: "${LEAD:=80ms}"         # longer than one packet of the headset
: "${MIN_AMPLITUDE:=50%}"
: "${MIN_INTERVAL:=2s}"
: "${DURATION:=60s}"

on_exit() { neuro stim disarm --target "$TARGET" >/dev/null; }

neuro stream --for "$DURATION" |
    neuro phase --band "$BAND" --channel "$CHANNEL" --at "$AT" --lead "$LEAD" \
        --min-amplitude "$MIN_AMPLITUDE" --min-interval "$MIN_INTERVAL" |
    neuro stim send --target "$TARGET" &
wait $!
