# shellcheck shell=bash
# Source this from ~/.bashrc or ~/.zshrc. It starts no program.

if [ -n "${ZSH_VERSION-}" ]; then
  eval '_qq_shell=${${(%):-%x}:A:h}'
else
  _qq_shell=${BASH_SOURCE[0]}
  [ ! -L "$_qq_shell" ] || _qq_shell=$(readlink -f -- "$_qq_shell")
  [[ $_qq_shell == /* ]] || _qq_shell=$PWD/${_qq_shell#./}
  _qq_shell=${_qq_shell%/*}
  [[ $_qq_shell == */cockpit/shell ]] || _qq_shell=$(builtin cd -- "$_qq_shell" && pwd -P)
fi

_qq_on_path() {
  [[ ! -d $1 || :$PATH: == *:"$1":* ]] || export PATH="$1${PATH:+:$PATH}"
}

# `qq install` puts pi and backlog here, and a wheel's commands too.
_qq_on_path "${XDG_DATA_HOME:-$HOME/.local/share}/qq/bin"
if [ -d "${_qq_shell%/cockpit/shell}/bin" ]; then
  _qq_on_path "${_qq_shell%/cockpit/shell}/bin"
  : "${QQ_HOME:=${_qq_shell%/cockpit/shell}}"
fi

# `qq ask` leaves the picked command here. A variable would be lost in a pipeline's subshell.
_qq_picked=${XDG_STATE_HOME:-$HOME/.local/state}/qq/picked/$$

function qqcd {
  local folder=
  if [ $# -eq 0 ]; then
    folder=$(command qq home --focused 2>/dev/null) || folder=
    builtin cd -- "${folder:-${QQ_HOME:-$HOME}}" || return
  elif command -v fzf >/dev/null; then
    folder=$(
      command find "$HOME/." -mindepth 1 \( -name '.*' -o -name node_modules \) -prune \
        -o -type d -print0 2>/dev/null |
        command fzf --read0 --delimiter '/\./' --with-nth 2.. --query "$*" \
          --select-1 --exit-0
    ) || { echo "qqcd: no folder was chosen." >&2; return 1; }
    builtin cd -- "$HOME/${folder#"$HOME/./"}" || return
  else
    echo "qqcd: a pattern needs fzf. Install it, or run qqcd alone." >&2
    return 2
  fi
}

# Only `qq ask` is told what failed, so that no other program finds it in its environment.
function qq {
  if [[ ${1-} == ask && -n ${_qq_prompted-} ]]; then
    QQ_FAILED_COMMAND=${_qq_failed-} QQ_FAILED_STATUS=${_qq_failed_status-} \
      QQ_PICK_FILE=$_qq_picked command qq "$@"
  else
    command qq "$@"
  fi
}

# Usage: _qq_ended STATUS COMMAND. Asking leaves the failure in place, to be asked about again.
_qq_ended() {
  if [[ $2 == *'qq ask '* ]]; then
    return
  elif [ "$1" -eq 0 ] || [ ${#2} -gt 20000 ]; then
    _qq_failed=
  else
    _qq_failed=$2 _qq_failed_status=$1
  fi
}

# Sets _qq_line if a command was picked. A file found at the first prompt is a dead shell's.
_qq_take_picked() {
  _qq_line=
  if [ -f "$_qq_picked" ]; then
    [ -z "${_qq_prompted-}" ] || _qq_line=$(<"$_qq_picked")
    command rm -f -- "$_qq_picked"
  fi
  _qq_prompted=1
  [ -n "$_qq_line" ]
}

# Usage: _qq_words CURRENT PROGRAM EARLIER... Reads qq's own help, and so cannot go stale.
_qq_words() {
  local current=$1 program=${2##*/} word
  local -a topic
  shift 2
  [ "$program" = qq ] || set -- "${program#qq-}" "$@"
  for word in "${@:1:2}"; do
    [[ $word != *[!a-z-]* && $word == [a-z]* ]] || break
    topic+=("$word")
  done
  if [[ $current == -* ]]; then
    command qq ${topic[@]+"${topic[@]}"} --help 2>/dev/null |
      command awk -F '  +' '/^  -/ { print $2 }' | command grep -oE -- '--[a-z][a-z-]*'
  elif [ $# -eq 0 ]; then
    command qq --help | command awk '/^  [a-z]/ { print $1 }'
  elif [[ $* == dispatch || $* == 'roles explain' ]]; then
    command qq roles list 2>/dev/null | command awk '/^[a-z]/ { print $1 }'
  elif [ $# -eq 1 ]; then
    command qq "$1" --help 2>/dev/null | command awk 'on && /^  [a-z]/ { print $1 } /^Commands:/ { on = 1 }'
  fi
}

if [[ $- == *i* && -n ${ZSH_VERSION-} ]]; then
  . "$_qq_shell/prompt.zsh"
elif [[ $- == *i* ]]; then
  . "$_qq_shell/prompt.bash"
fi
unset _qq_shell
