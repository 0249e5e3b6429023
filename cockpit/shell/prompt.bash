# shellcheck shell=bash
# The part of qq.sh that is particular to an interactive bash.

_qq_before_prompt() {
  local status=$? argument=$_ entry numbered='^ *[0-9]+[* ] (.*)$'
  entry=$(HISTTIMEFORMAT='' builtin history 1)
  if [[ -z ${_qq_prompted-} || ! $entry =~ $numbered ]]; then
    _qq_argument=$'\1' # whatever the history holds was not run here
  elif [[ $entry != "${_qq_entry-}" ]]; then
    _qq_ended "$status" "${BASH_REMATCH[1]}"
    _qq_argument=$argument
  # The history leaves out both a repeat and a private command. The last argument tells which.
  elif [[ $argument != "${_qq_argument-}" ]]; then
    _qq_failed=
  elif ((status != 130)); then # not a Ctrl-C at the prompt
    _qq_ended "$status" "${BASH_REMATCH[1]}"
  fi
  _qq_entry=$entry
  if _qq_take_picked; then _qq_offer; fi
  return "$status"
}

_qq_fill_line() {
  READLINE_LINE=$_qq_line READLINE_POINT=${#_qq_line}
  _qq_line=
}

# Only a key binding can fill bash's line, so the terminal is asked for a status report, and its
# answer is the key. Echo is off until that has arrived.
_qq_offer() {
  local settings tries=0
  if [[ ${BASH_VERSINFO[0]} -ge 4 && $TERM != dumb ]] && settings=$(command stty -g); then
    bind -x '"\e[0n": _qq_fill_line'
    command stty -echo -icanon
    printf '\033[5n' >/dev/tty
    until read -r -t 0 || ((++tries > 100)); do command sleep 0.01; done
    command stty "$settings"
    ((tries > 100)) || return 0
  fi
  builtin history -s -- "$_qq_line"
  _qq_entry=$(HISTTIMEFORMAT='' builtin history 1)
  echo "Press Up for the command." >&2
}

_qq_complete() {
  local current=${COMP_WORDS[COMP_CWORD]} word
  COMPREPLY=()
  while IFS= read -r word; do
    [[ $word != "$current"* ]] || COMPREPLY+=("$word")
  done < <(_qq_words "$current" "${COMP_WORDS[@]:0:COMP_CWORD}")
}

complete -o default -F _qq_complete qq qq-dispatch qq-handoff qq-observe qq-openwiki qq-reap

# First in line, to see the command's own status.
if [[ ${PROMPT_COMMAND[*]-} != *_qq_before_prompt* ]]; then
  PROMPT_COMMAND=_qq_before_prompt${PROMPT_COMMAND:+$'\n'$PROMPT_COMMAND}
fi
