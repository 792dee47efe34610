# Completion for cutrace. Verbs, options and keywords come from the program's own help.
# shellcheck shell=bash

_cutrace() {
    local program=$1 word=$2 before=$3 help choices position
    COMPREPLY=()
    for ((position = 2; position < COMP_CWORD; position++)); do
        if [[ ${COMP_WORDS[position]} == -- ]]; then
            ! declare -F _command_offset >/dev/null || _command_offset $((position + 1))
            return
        fi
    done
    if ((COMP_CWORD == 1)) || [[ $before == help ]]; then
        choices="$("$program" --help | sed -n '/^Example/q; s/^  \([a-z]\+\) .*/\1/p')"
        choices+=" --help --version"
    else
        help=$("$program" help "${COMP_WORDS[1]}" 2>/dev/null)
        if [[ $word == -* ]]; then
            choices="$(grep '^  \+-' <<<"$help" | grep -o -- '--[a-z][a-z-]*' | sort -u) --help"
        elif [[ $before == --* ]]; then
            choices=$(grep -oE -- "^ +$before [a-z][a-z|-]*( |$)" <<<"$help" | sed "s/$before//; s/|/ /g")
        fi
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _cutrace cutrace
