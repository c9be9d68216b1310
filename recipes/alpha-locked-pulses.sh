#!/bin/sh
# Pulses at one phase of the alpha rhythm, on the running session. Read docs/safety.md first.
#
#   neuro start sim && sh alpha-locked-pulses.sh      # a rehearsal: pulses only go to the log
#   neuro stim arm --target box --for 2m && TARGET=box CHANNEL=O1 sh alpha-locked-pulses.sh
#
# It never arms anything, and disarms the target when it ends.
set -eu

: "${TARGET:=log}"
: "${CHANNEL:=TP9}"       # or a Laplacian, like C3-FC1,FC5,CP1,CP5
: "${BAND:=8-12}"
: "${AT:=0}"              # degrees; 0 is the peak
: "${LEAD:=80ms}"         # longer than one packet of the headset
: "${MIN_AMPLITUDE:=50%}"
: "${MIN_INTERVAL:=2s}"
: "${DURATION:=60s}"

work=$(mktemp -d)
started=
finish() {
    neuro stim disarm --target "$TARGET" >/dev/null || :
    # shellcheck disable=SC2086
    kill $started 2>/dev/null || :
    rm -rf "$work"
}
trap finish EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# In the background, since a shell heeds no signal while a pipeline runs in the foreground.
mkfifo "$work/samples"
neuro stream --for "$DURATION" >"$work/samples" &
started=$!
neuro phase --band "$BAND" --channel "$CHANNEL" --at "$AT" --lead "$LEAD" \
    --min-amplitude "$MIN_AMPLITUDE" --min-interval "$MIN_INTERVAL" <"$work/samples" |
    neuro stim send --target "$TARGET" &
started="$started $!"
wait $!
started=
