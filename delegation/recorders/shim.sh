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

# Prints the tests that ended a package's run, as a panic does. Such a run prints no lone "FAIL".
crashed() {
  awk '
    { sub(/^\{.*"Output":"/, ""); sub(/\\n"\}$/, ""); gsub(/\\t/, "\t") }
    /^(=== (RUN|CONT)|--- FAIL:) / { split($3, path, "/"); last = path[1] }
    /^(FAIL|PASS)$/ { last = "" }
    /^FAIL\t/ && last != "" { print last; last = "" }
  ' "$@" | sort -u | paste -sd'|' -
}

# Runs the tests that a crash has kept from running, for the report alone.
go_on_past_crashes() {
  local round skipped="" now
  for round in {1..20}; do
    now=$(crashed "$QQ_TEST_REPORTS/$$"-*.go)
    [ "$now" != "$skipped" ] || return 0
    skipped=$now
    go test -v -skip "^($skipped)\$" "${own[@]}" >"${report%.go}-$round.go" 2>/dev/null
  done
}

case "$program $1 $2" in
"go test -C"*) exec go "$@" ;; # no flag may come before it
"go test "*)
  shift
  wanted=$(
    while read -r file; do
      [[ $file != *_test.go ]] || sed -nE 's/^func ((Test|Fuzz|Example)[^(]*)\(.*/\1/p' "$file"
    done <<<"$QQ_ONLY_TESTS" 2>/dev/null | paste -sd'|' -
  )
  unset QQ_ONLY_TESTS
  [ -z "$wanted" ] || own+=(-run "^($wanted)\$") # one of the check's own comes later, and wins
  for word; do
    [[ $word =~ ^--?(v|json)(=true)?$ ]] && verbose=yes
    [[ $word =~ ^--?failfast$ ]] || own+=("$word")
  done
  if [ "$verbose" ]; then
    go test "${own[@]}" | tee "$report"
  else
    go test -v "${own[@]}" | tee "$report" | sed -E '/^ *(=== |--- (PASS|SKIP))/d'
  fi
  status=$?
  [ "$status" = 0 ] || go_on_past_crashes
  exit "$status"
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
