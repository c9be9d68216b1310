#!/bin/sh
# Wake in light sleep, and by a set time at the latest.
#
#   neuro recipes run smart-alarm 07:00 [MINUTES_BEFORE]
#   RING='mpv birds.ogg' neuro recipes run smart-alarm 06:45 20
#
# It rings by the deadline even if the headset, the session or the daemon fails. It keeps the computer
# awake, but cannot ring if that is shut or muted, so keep a second alarm for what matters.
# The live sleep stage is a rough estimate (neuro help history sleep). Leave its terminal open; Ctrl-C silences it.
# Needs: espeak-ng, say or RING to be heard; a running session and the sleep extra to ring early.
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

case ${1:-} in
[0-9]:[0-5][0-9] | [0-2][0-9]:[0-5][0-9]) clock=$1:00 ;;
[0-2][0-9]:[0-5][0-9]:[0-5][0-9]) clock=$1 ;;
*) usage ;;
esac
minutes=${2:-30}
case $minutes in *[!0-9]* | 0?*) usage ;; esac
: "${CONDITION:=stage == \"N1\" or stage == \"W\"}"
: "${RING:=}" # a command that makes a noise
: "${RINGS:=60}"
[ "$RINGS" -ge 1 ] || usage

# The first form is GNU's date, the second that of macOS.
at() { date -d "$1 day $clock" +%s 2>/dev/null || date -j -v "$1d" -f %T "$clock" +%s 2>/dev/null; }
deadline=$(at +0) || fail "$1 is not a time of day"
[ "$deadline" -gt "$(date +%s)" ] || deadline=$(at +1)

[ -n "$RING" ] || has espeak-ng || has espeak || has spd-say || has say ||
    tell "There is no speech program, so only the terminal's bell will sound. Set RING."
neuro status >/dev/null || tell "Without a session it rings at $1 sharp."
keep_awake
tell "The alarm is set for $1, in $(((deadline - $(date +%s)) / 60)) min."

# From here on no failure may end the script, and only the clock is waited for.
set +e
why="It is $1."
watching=
while now=$(date +%s) && [ "$now" -lt "$deadline" ]; do
    if [ -z "$watching" ] && [ "$now" -ge $((deadline - minutes * 60)) ]; then
        neuro when "$CONDITION" --once >"$work/seen" &
        watching=yes
    fi
    if grep -qs '"type":"trigger"' "$work/seen"; then
        why="Your sleep looks light."
        break
    fi
    sleep 1
done

while :; do
    printf '\a' >&2
    if [ -n "$RING" ] && { sh -c "$RING" & wait $!; }; then
        tell "Time to get up. $why"
    else
        neuro notify 'Time to get up' "$why" --urgent --speak || neuro notify 'Time to get up' "$why" --urgent
    fi </dev/null >/dev/null
    [ $((RINGS -= 1)) -gt 0 ] || break
    sleep 3
done
