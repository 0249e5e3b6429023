# The part of qq.sh that is particular to an interactive zsh.

_qq_before_command() {
  _qq_running=$1
}

_qq_before_prompt() {
  local ended=$?
  emulate -L zsh
  [[ -n $_qq_prompted ]] || _qq_add_completion
  if [[ $_qq_running == ' '* ]]; then
    _qq_failed= # a leading space is how a command is kept private
  elif [[ -n $_qq_running ]]; then
    _qq_ended $ended $_qq_running
  fi
  _qq_running=
  if _qq_take_picked; then print -rz -- $_qq_line; fi
}

_qq_complete() {
  compadd -- ${(f)"$(_qq_words "$PREFIX" "${(@)words[1,CURRENT-1]}")"} || _files
}

_qq_complete_plainly() {
  local -a line
  local position
  read -cA line
  read -cn position
  reply=(${(f)"$(_qq_words "$1" "${(@)line[1,position-1]}")"})
}

# Called at the first prompt, when .zshrc has run compinit if it ever will.
_qq_add_completion() {
  if (($+functions[compdef])); then
    compdef _qq_complete qq qq-dispatch qq-handoff qq-observe qq-openwiki qq-reap
  else
    compctl -K _qq_complete_plainly + -f qq # it never matches a name with a dash
  fi
}

autoload -Uz add-zsh-hook
add-zsh-hook preexec _qq_before_command
add-zsh-hook precmd _qq_before_prompt
