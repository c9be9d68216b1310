#!/bin/sh
# Record on another machine under systemd; watch over ssh.
#
#   neuro recipes run headless-box HOST unit SOURCE       # only print the unit
#   neuro recipes run headless-box HOST install SOURCE
#   neuro recipes run headless-box HOST stream | neuro top
#   neuro recipes run headless-box HOST status
#   neuro recipes run headless-box HOST remove
#
# The box runs a session named "box", tries again whenever the headset is away, and opens no port.
# Recordings pile up in its home until you run `neuro sessions prune` there.
# Needs: ssh; on the box, neuro and systemd.
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

[ $# -ge 2 ] || usage
host=$1 action=$2
shift 2
unit_file=.config/systemd/user/neuro-box.service

# ssh reads no profile, so the usual place of neuro is added.
remote() { ssh -- "$host" "PATH=\$PATH:\$HOME/.local/bin; $*"; }

# These words will be read again, by systemd or by the box's shell.
plain() {
    for word; do
        case $word in '' | *[!A-Za-z0-9_.,:/=@+-]*) fail "'$word' must be a plain word" ;; esac
    done
}

unit() {
    [ $# -eq 1 ] || usage
    program=$(remote command -v neuro </dev/null) || fail "could not find neuro on $host"
    plain "$program"
    cat <<UNIT
[Unit]
Description=neuro, recording $1
StartLimitIntervalSec=0

[Service]
ExecStart=$program record --source $1 --session box --packed --text
ExecStop=-$program stop --session box --text
TimeoutStopSec=10min
SuccessExitStatus=143
Restart=always
RestartSec=15

[Install]
WantedBy=default.target
UNIT
}

plain "$@"
need ssh
case $action in
unit) unit "$@" ;;
install)
    unit "$@" >"$work/unit"
    remote "mkdir -p ${unit_file%/*} && cat >$unit_file" <"$work/unit"
    remote 'systemctl --user daemon-reload && systemctl --user enable neuro-box && systemctl --user restart neuro-box'
    remote loginctl enable-linger || tell "It will stop when you log out, until root runs: loginctl enable-linger USER"
    tell "Installed. Its log, on $host: journalctl --user -u neuro-box"
    ;;
stream) remote neuro stream --session box --packed "$@" </dev/null ;;
status) remote neuro status --session box --text </dev/null ;;
remove) remote "systemctl --user disable --now neuro-box && rm $unit_file" ;;
*) usage ;;
esac
