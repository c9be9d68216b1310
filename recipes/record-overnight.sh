#!/bin/sh
# Record the night from cron, with a report in the morning.
#
#   neuro recipes run record-overnight evening [SOURCE]   # without one: the running session
#   neuro recipes run record-overnight morning
#
# Add these with `crontab -e`; cron mails you where the report is:
#   PATH=/home/me/.local/bin:/usr/bin:/bin
#   30 22 * * * neuro recipes run record-overnight evening muse-s
#   30 7 * * *  neuro recipes run record-overnight morning
#
# The morning ends the session only if the evening started it. The computer is kept awake
# until then; leave its lid open.
# Sleep stages are a model's estimate, and no diagnosis (neuro help history sleep).
# Needs: jq; the sleep extra, for stages.
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

: "${NIGHTS:=$HOME/neuro-nights}"
: "${WAIT:=30m}" # for the headset to be switched on
note=$NIGHTS/tonight.json

evening() {
    mkdir -p "$NIGHTS"
    if [ $# -gt 0 ]; then neuro start "$1" --wait "$WAIT"; else neuro status; fi >"$work/session"
    if ! neuro record "$NIGHTS/$(date +%Y-%m-%d-%H%M%S).jsonl" --background --packed >"$work/recording"; then
        if jq -e '.already_running == false' "$work/session" >/dev/null; then neuro stop >/dev/null; fi
        exit 1
    fi
    jq -s '{sid: .[0].sid, ours: (.[0].already_running == false), path: .[1].path}' \
        "$work/session" "$work/recording" >"$note"
    if words=$(inhibitor); then # attached, it outlasts this script and ends with the session
        neuro attach keep-awake "$words cat >/dev/null" >/dev/null || tell "The computer is not being kept awake."
    fi
    echo "Recording to $(jq -r .path "$note")"
}

morning() {
    [ -f "$note" ] || fail "no night was begun in $NIGHTS; run this with: evening SOURCE"
    night=$(jq -r .path "$note")
    neuro status >"$work/now" 2>/dev/null || tell "The session ended early. The report has what was recorded."
    still() { jq -es ".[0] as \$night | .[1] | $1" "$note" "$work/now" >/dev/null; }
    # shellcheck disable=SC2016
    if still '$night.ours and .sid == $night.sid'; then
        neuro stop >/dev/null
    elif still '.recording.path == $night.path'; then
        neuro record --stop >/dev/null
    fi
    neuro detach keep-awake >/dev/null 2>&1 || :
    neuro report "$night" --force --output "${night%.jsonl}.html" >/dev/null
    rm "$note"
    echo "Your night: ${night%.jsonl}.html"
}

need jq
umask 077
case ${1:-} in
evening) shift && evening "$@" ;;
morning) morning ;;
*) usage ;;
esac
