#!/bin/sh
# Rounds of work and break, then how the two differed.
#
#   neuro recipes run focus-timer [WORK/BREAK] [ROUNDS]
#   neuro recipes run focus-timer 50/10 2
#
# It sums up all the work and break blocks of this session. The focus score is a ratio of
# bands, and no measure of how well you worked (neuro help scores).
# Needs: a running session; jq.
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

blocks=${1:-25/5} # minutes, or like 90s/30s
rounds=${2:-4}
: "${METRICS:=focus,drowsiness,alpha}"

need jq
neuro status >"$work/status"
sid=$(jq -r .sid "$work/status")

neuro timer "$blocks" --rounds "$rounds" &
wait $!
neuro compare "$sid#label:break" "$sid#label:work" --only "$METRICS" ||
    tell "The blocks are labelled, but could not be compared."
