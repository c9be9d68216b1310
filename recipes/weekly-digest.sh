#!/bin/sh
# Have a language model write up your week.
#
#   neuro recipes run weekly-digest [OPTIONS OF ASK]
#   neuro recipes run weekly-digest --model ollama/gpt-oss:20b > week.md
#   neuro recipes run weekly-digest --show-context       # what would be sent
#
# For a mail from cron each Sunday:
#   0 18 * * 0 neuro recipes run weekly-digest
#
# A model on another machine gets the data only after `neuro consent grant PROVIDER`.
# Models misread numbers: check what matters with `neuro session 7d`.
# Needs: sessions in the history; a model (docs/models.md).
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

: "${QUESTION:=Write a digest of my week in under 200 words: how much I recorded, how good the signal was, \
and what changed since the week before, if that is given. Call an unclear change unclear. No diagnosis.}"

# The first form is GNU's date, the second that of macOS.
days_ago() { date -d "$1 days ago" +%F 2>/dev/null || date -v "-$1d" +%F; }
week=$(days_ago 6)..$(days_ago 0)
before=$(days_ago 13)..$(days_ago 7)

neuro sessions list "$week" >"$work/week"
[ -s "$work/week" ] || fail "there is no session in $week"
neuro session "$week" >>"$work/week"
if neuro compare "$before" "$week" >"$work/change" 2>"$work/why"; then
    cat "$work/change" >>"$work/week"
else
    tell "Not compared with the week before: $(sed 's/^neuro: //; q' "$work/why")"
fi

neuro ask "$@" "$QUESTION" <"$work/week"
