#!/bin/sh
# Turn slides with a double blink, and back with a wink.
#
#   neuro recipes run blink-slides                        # then click on the slides
#   NEXT=nod BACK=shake neuro recipes run blink-slides
#   PRESS='wtype -k' neuro recipes run blink-slides       # Wayland
#
# People blink twice without meaning to, and a loose electrode can pass for a wink
# (docs/gestures.md). Expect some false turns; the keys go to whichever window has the focus.
# Needs: a running session; xdotool, or another program in PRESS.
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

: "${NEXT:=double_blink}"
: "${BACK:=wink_left}"
: "${NEXT_KEY:=Right}"
: "${BACK_KEY:=Left}"
: "${PRESS:=xdotool key}"
: "${COOLDOWN:=1.5s}"
export NEXT NEXT_KEY BACK_KEY PRESS

need "${PRESS%% *}"
need_session
tell "$NEXT presses $NEXT_KEY, and $BACK presses $BACK_KEY. Ctrl-C ends it."
# shellcheck disable=SC2016
neuro when "gesture == \"$NEXT\" or gesture == \"$BACK\"" --each --cooldown "$COOLDOWN" --exec '
    if [ "$NEURO_GESTURE" = "$NEXT" ]; then $PRESS "$NEXT_KEY"; else $PRESS "$BACK_KEY"; fi
' >/dev/null &
wait $!
