# start_service NUMBER NAME RUN READY: starts RUN in the background, and waits for READY to pass.
# Both get an empty TMPDIR, since the last start was killed and may have left its lock files.
start_service() {
  local folder=$TMPDIR/qq-service-$1 deadline=$((SECONDS + 60)) server why=
  rm -rf "$folder" && mkdir "$folder" || return
  TMPDIR=$folder "$BASH" -e -o pipefail -c "$3" </dev/null >"$folder.log" 2>&1 &
  server=$!
  until TMPDIR=$folder "$BASH" -e -o pipefail -c "$4" </dev/null >"$folder.ready" 2>&1; do
    # One that exits with 0 has put itself in the background.
    kill -0 "$server" 2>/dev/null || wait "$server" || why="exited $?"
    [ "$SECONDS" -lt "$deadline" ] || why="was not ready in 60s"
    if [ -n "$why" ]; then
      echo "The service '$2' $why. Its output:"
      tail -n 100 "$folder.log" "$folder.ready"
      return 1
    fi
    sleep 0.1
  done
}
