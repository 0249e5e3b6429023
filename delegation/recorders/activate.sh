# Read by a check's shell, as BASH_ENV. It has each test runner that the check starts report its
# tests into $QQ_TEST_REPORTS. Where a recorder does not arrive, the check runs as it would without.
unset BASH_ENV
export PYTHONPATH="$QQ_RECORDERS/python${PYTHONPATH:+:$PYTHONPATH}"
export NODE_OPTIONS="${NODE_OPTIONS:+$NODE_OPTIONS }--require \"$QQ_RECORDERS/node.cjs\""
for qq_program in go cargo node python python3 pytest uv poetry; do
  if type -P "$qq_program" >/dev/null; then
    ln -sf "$QQ_RECORDERS/shim.sh" "$QQ_TEST_REPORTS/bin/$qq_program" || true
  fi
done
export PATH="$QQ_TEST_REPORTS/bin:$PATH"
