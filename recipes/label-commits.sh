#!/bin/sh
# Label the running session at each git commit.
#
#   neuro recipes run label-commits install    # in the repository
#   neuro recipes run label-commits remove
#   neuro sessions list --label commit         # later: the sessions that have some
#
# It writes a post-commit hook, and never replaces another. With no session the hook does
# nothing, and it cannot fail a commit. Subjects become part of your history, which `ask` reads.
# Needs: git.
. "${NEURO_RECIPES:-$(neuro recipes --path)}/shared/setup.sh"

hook_text() {
    cat <<'HOOK'
#!/bin/sh
# Written by the neuro recipe label-commits.
PATH=$PATH:$HOME/.local/bin # an editor may have a shorter one
neuro label "$(git log -1 --no-show-signature --format='commit %h %s')" \
    --context "$(git rev-parse --show-toplevel) $(git rev-parse HEAD)" >/dev/null 2>&1 || :
HOOK
}

case ${1:-} in install | remove) ;; *) usage ;; esac
need git
hook=$(git rev-parse --git-path hooks/post-commit)
if { [ -e "$hook" ] || [ -L "$hook" ]; } && [ "$(sed -n 2p "$hook")" != "$(hook_text | sed -n 2p)" ]; then
    [ "$1" = remove ] || { tell "Add these lines to your hook:" && hook_text | sed 1,2d >&2; }
    fail "$hook was not written by this recipe, and is left alone"
fi

if [ "$1" = install ]; then
    mkdir -p "$(dirname "$hook")"
    hook_text >"$hook"
    chmod +x "$hook"
    tell "Wrote $hook. Commits are labelled while a session runs (neuro start SOURCE)."
else
    rm -f "$hook"
    tell "Commits are no longer labelled."
fi
