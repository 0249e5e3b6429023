#!/usr/bin/env bash
# Stands first on PATH under a program's name, and runs that program so that it reports its tests.
set -o pipefail
program=${0##*/}
shims=${0%/*}:
PATH=$PATH:
PATH=${PATH//"$shims"/}
PATH=${PATH%:}
[ -d "$QQ_TEST_REPORTS" ] || exec "$program" "$@"
report=$QQ_TEST_REPORTS/$$-$RANDOM.$program
own=()

case "$program $1 $2" in
"go test -C"*) exec go "$@" ;; # no flag may come before it
"go test "*)
  shift
  for word; do
    [[ $word =~ ^--?(v|json)(=true)?$ ]] && verbose=yes
    [[ $word =~ ^--?failfast$ ]] || own+=("$word")
  done
  if [ "$verbose" ]; then
    go test "${own[@]}" | tee "$report"
  else
    go test -v "${own[@]}" | tee "$report" | sed -E '/^ *(=== |--- (PASS|SKIP))/d'
  fi
  ;;
"cargo test "*)
  shift
  for word; do
    [[ $word =~ ^(-q|--quiet|--no-fail-fast)$ ]] || own+=("$word")
  done
  cargo test --no-fail-fast "${own[@]}" | tee "$report"
  ;;
go* | cargo*) exec "$program" "$@" ;;
# A command such as `PYTHONPATH=src pytest` or `NODE_OPTIONS=... jest` has dropped the recorder.
node*)
  node="--require \"$QQ_RECORDERS/node.cjs\""
  [[ $NODE_OPTIONS == *"$node"* ]] || export NODE_OPTIONS="$NODE_OPTIONS $node"
  exec node "$@"
  ;;
*)
  python=$QQ_RECORDERS/python
  [[ :$PYTHONPATH: == *":$python:"* ]] || export PYTHONPATH=$python${PYTHONPATH:+:$PYTHONPATH}
  exec "$program" "$@"
  ;;
esac
