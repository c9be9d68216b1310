#!/bin/sh
# Record two people at once, on one clock, and sum up each.
#
#   neuro recipes run two-headsets SOURCE_A SOURCE_B [DURATION]
#   A=p01 B=p02 neuro recipes run two-headsets muse-s cyton:/dev/ttyUSB0 10m
#   neuro recipes run two-headsets sim sim:epoc 10s      # a rehearsal
#
# A and B name the sessions, the subjects and the files. Line the files up by their `t`.
# Each link has a delay of its own that is not measured, so this is too coarse for phase synchrony.
# It stops only the sessions that it started.
# Needs: two sources (neuro devices).
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

[ $# -ge 2 ] || usage
duration=${3:-5m}
: "${A:=a}"
: "${B:=b}"
: "${FOLDER:=pair-$(date +%Y-%m-%d-%H%M%S)}"
[ "$A" != "$B" ] || fail "A and B must differ"

ours=
on_exit() { for name in $ours; do neuro stop -s "$name" >/dev/null; done; }
start() {
    neuro start "$2" -s "$1" --subject "$1" >"$work/started"
    grep -q '"already_running":true' "$work/started" || ours="$ours $1"
}

start "$A" "$1"
start "$B" "$2"
mkdir -p "$FOLDER"
tell "Recording $duration to $FOLDER. Ctrl-C keeps what there is."
neuro record "$FOLDER/$A.jsonl" -s "$A" --for "$duration" >/dev/null 2>"$work/log" &
first=$!
neuro record "$FOLDER/$B.jsonl" -s "$B" --for "$duration" >/dev/null &
wait $!
wait "$first" || fail "$A: $(cat "$work/log")"

for name in "$A" "$B"; do
    tell "$FOLDER/$name.jsonl"
    neuro metrics "$FOLDER/$name.jsonl" --summary --only bands
done
