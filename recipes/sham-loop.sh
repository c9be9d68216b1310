#!/bin/sh
# Run a closed loop with half its pulses sham, and compare.
#
#   neuro recipes run sham-loop [DURATION]               # a rehearsal: pulses only go to the log
#   TARGET=sound CONDITION='alpha > 0.3' neuro recipes run sham-loop 20m
#
# Nothing shows which pulses were real until the end, but a pulse that can be heard or felt
# does not blind the wearer. A metric that was picked for being high falls back by itself, which
# is why sham is the yardstick. The two means are no test of significance.
# Read `neuro help safety` first. It never arms anything, and disarms the target when it ends.
# Needs: a running session; jq.
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

: "${DURATION:=10m}"
: "${TARGET:=log}"
: "${CONDITION:=alpha > 0.4}"
: "${COOLDOWN:=8s}" # over 4 s, so that no pulse falls within another's outcome
: "${OUTCOME:=alpha}"
: "${SHAM:=0.5}"
: "${SEED:=$(od -An -N3 -tu1 /dev/urandom | awk '{ print $1 * 65536 + $2 * 256 + $3 }')}"
: "${LOG:=sham-$(date +%Y-%m-%d-%H%M%S).jsonl}"

need jq
umask 077 # the log holds your metrics
[ ! -e "$LOG" ] || fail "$LOG exists; name another in LOG"
need_session
on_exit() { neuro stim disarm --target "$TARGET" >/dev/null; }

tell "Logging to $LOG"
status=0
neuro stream metrics --via standard --for "${1:-$DURATION}" |
    neuro when "$CONDITION" --each --cooldown "$COOLDOWN" --pass |
    neuro stim send --target "$TARGET" --sham "$SHAM" --seed "$SEED" --pass >"$LOG" &
wait $! || status=$?
# 4 means that some pulses were refused; they count for neither half.
[ "$status" -eq 0 ] || [ "$status" -eq 4 ] || exit "$status"

# A window is 2 s long, so those that end 2 to 4 s after a pulse hold only what followed it.
jq -cs --arg outcome "$OUTCOME" --argjson seed "$SEED" '
    def mean: if length > 0 then add / length else null end;
    map(select(.type == "metrics" and .artifact != true)) as $windows
    | map(select(.type == "stim" and (.ok or .sham))) as $pulses
    | ("real", "sham") as $half
    | [$pulses[] | select((.sham == true) == ($half == "sham")) | .t as $t
        | [$windows[] | select(.t >= $t + 2 and .t <= $t + 4) | .[$outcome] | numbers] | mean | numbers]
    | {type: "outcome", half: $half, pulses: length, metric: $outcome, mean: mean, seed: $seed}
' "$LOG"
[ "$status" -eq 0 ] || exit "$status"
