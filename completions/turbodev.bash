# Tab completion for turbodev in bash. Source this file from ~/.bashrc.
_turbodev() {
    local line=${COMP_LINE:0:COMP_POINT} value about
    local word=${line##* }
    # bash replaces only what follows the last colon or equals sign, as in model:free.
    local kept=${word%"${word##*[:=]}"}
    COMPREPLY=()
    while IFS=$'\t' read -r value about; do
        COMPREPLY+=("${value#"$kept"}")
    done < <(turbodev --complete "$line" 2>/dev/null)
}
complete -o default -F _turbodev turbodev
