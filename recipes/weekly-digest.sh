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
# Models misread numbers: check what matters with `neuro trend`.
# Needs: sessions in the history; a model (neuro help models).
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

: "${QUESTION:=Write a digest of my week in under 200 words: how much I recorded, how good the signal was, \
my streak, and the verdict of each trend or the reason why it has none. Call an unclear trend unclear. No diagnosis.}"
: "${OVER:=8w}"

neuro sessions list 1w >"$work/week"
[ -s "$work/week" ] || fail "there is no session in the last week"
neuro trend --over "$OVER" >"$work/trend"
grep -v '"type":"trend_point"' "$work/trend" >>"$work/week"

neuro ask "$@" "$QUESTION" <"$work/week"
