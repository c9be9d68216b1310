#!/bin/sh
# Turn slides with a firm double blink, and back with a wink.
#
#   neuro recipes run blink-slides                        # then click on the slides
#   NEXT=acknowledge BACK=no neuro recipes run blink-slides
#   PRESS='wtype -k' neuro recipes run blink-slides       # Wayland
#
# NEXT and BACK are actions (neuro help measuring gestures), or gestures, which count even when made by chance.
# Expect a few false turns an hour; the keys go to whichever window has the focus.
# Needs: a running session; xdotool, or another program in PRESS.
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

: "${NEXT:=confirm}"
: "${BACK:=yes}"
: "${NEXT_KEY:=Right}"
: "${BACK_KEY:=Left}"
: "${PRESS:=xdotool key}"
: "${COOLDOWN:=1.5s}"
export NEXT NEXT_KEY BACK_KEY PRESS

need "${PRESS%% *}"
need_session
tell "$NEXT presses $NEXT_KEY, and $BACK presses $BACK_KEY. Ctrl-C ends it."
either="action == '$NEXT' or gesture == '$NEXT' or action == '$BACK' or gesture == '$BACK'"
# shellcheck disable=SC2016
neuro when "$either" --each --cooldown "$COOLDOWN" --exec '
    case $NEXT in "${NEURO_ACTION-}" | "$NEURO_GESTURE") $PRESS "$NEXT_KEY" ;; *) $PRESS "$BACK_KEY" ;; esac
' >/dev/null &
wait $!
