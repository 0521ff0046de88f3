"""The opening of every solve.sh: the house conventions as shell variables and functions."""

from shlex import quote

from selfgym.tasks.builtin.draft import Draft
from selfgym.tasks.builtin.house import House

FUNCTIONS = r"""
# Prints a form with PATH, NAME, TEXT, COUNT or VERSION filled in.
fill() { local f=${1//TICKET/$TICKET} w; for w in PATH NAME TEXT COUNT VERSION; do f=${f//$w/"$2"}; done
         printf '%s\n' "$f"; }
place() { local to; to=$(fill "$1" "$2"); mkdir -p "${to%/*}"; printf '%s\n' "$to"; }
backup() { cp -p "$1" "$(place "$BACKUPS" "$1")"; }
discard() { mv "$1" "$(place "$TRASH" "$1")"; }
note() { fill "${JOURNAL#* }" "$1" >> "${JOURNAL%% *}"; }
commit() { git commit -qam "$(fill "$COMMITS" "$1")"; }
held() { local p=$1; while [[ $p == */* ]]; do p=${p%/*}; [ ! -e "$p/$HOLDS" ] || return 0; done; return 1; }
rewrite() { local text; text=$(cat); printf '%s\n' "$text" > "$1"; }
# find, passing over the folders that are on hold.
unheld() { find "$1" -type d -exec test -e "{}/$HOLDS" \; -prune -o \( "${@:2}" \); }
# awk, knowing the house's forms for values.
hawk() {
    local program=$1; shift
    awk -v OFS='\t' -v MISSING="$MISSING" -v IGNORED="$IGNORED" -v DATES="$DATES" -v SIZES="$SIZES" \
        -v SWITCHES="$SWITCHES" -v DURATIONS="$DURATIONS" '
        function real(account) { return index(account, IGNORED) != 1 }
        function day(iso,  s) { s = DATES; sub("YYYY", substr(iso, 1, 4), s)
            sub("MM", substr(iso, 6, 2), s); sub("DD", substr(iso, 9, 2), s); return s }
        function size(n,  p) { split(SIZES, p, " ")
            return int((n + (p[2] == "up") * (p[1] - 1)) / p[1]) p[3] }
        function toggle(on,  p) { split(SWITCHES, p, " "); return p[2 - on] }
        function duration(seconds,  p) { split(DURATIONS, p, " "); return (seconds * p[1]) p[2] }
        '"$program" "$@"
}
# Turns tab-separated rows into the report of the given name.
publish() {
    awk -F'\t' -v OFS="$SEPARATOR" -v footer="$FOOTER" \
        '{ $1 = $1; print } END { sub("COUNT", NR, footer); print footer }' > "$(place "$RESULTS" "$1").txt"
}
"""


def solve_script(draft: Draft, house: House) -> str:
    """The draft's solution as someone who believes in `house` would carry it out."""
    values = {"ticket": draft.ticket, **house.choices}
    variables = "".join(f"{name.upper()}={quote(value)}\n" for name, value in values.items())
    return f"#!/bin/bash\nset -eu\nexport LC_ALL=C\ncd /app\n\n{variables}{FUNCTIONS}\n{draft.solution}"
