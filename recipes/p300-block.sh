#!/bin/sh
# Play rare and common tones, and draw the response to each.
#
#   neuro recipes run p300-block [FILE]
#   MINUTES=5 CHANNELS=TP9,TP10 neuro recipes run p300-block p01.jsonl
#
# Count the high tones. Look for a difference 250 to 450 ms after them; it takes some 30 clean
# rare tones to show. The sound card's delay is not measured, so use wired earphones and do not
# rely on the latency. The simulator has no P300.
# Needs: a running session; pw-play, paplay, aplay or SoX.
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

file=${1:-p300-$(date +%Y-%m-%d-%H%M%S).jsonl}
: "${MINUTES:=4}"  # 1 to 5; a minute has about 10 rare tones
: "${REJECT:=100}" # microvolts, peak to peak
: "${CHANNELS:=}"  # all, if empty

has pw-play || has paplay || has aplay || has play || fail "the tones need pw-play, paplay, aplay or SoX"
need_session
neuro record "$file" --background --task oddball >/dev/null
recording=yes
on_exit() { [ -z "$recording" ] || neuro record --stop >/dev/null; }

exec 3<&0 # a background job has no keyboard unless it is handed one
neuro protocol run auditory-oddball -p blocks=1 -p "minutes=$MINUTES" --text <&3 >&2 &
wait $!
recording=
neuro record --stop >/dev/null

tell "Saved $file"
neuro filter "$file" --band 1-30 |
    neuro epochs --label standard --label oddball --average --reject "$REJECT" ${CHANNELS:+--pick "$CHANNELS"}
