# Where no private folder can be mounted over `.git`, this stands in for git and names the folder.
# GIT_DIR would do it too, but would also capture the repositories that tests create.
# qq puts `real=PATH` and a function `private_folder TREE` in front of this text.
find_tree() {
  while [ $# -gt 0 ]; do
    case $1 in
      -C) cd "${2:-.}" 2>/dev/null || return; shift ;;
      -c) shift ;;
      --git-dir* | --bare | init | clone) return ;;
      -*) ;;
      *) break ;;
    esac
    [ $# -gt 0 ] && shift
  done
  folder=$(pwd -P)
  while [ -n "$folder" ] && [ ! -e "$folder/.git" ]; do folder=${folder%/*}; done
  printf %s "$folder"
}
tree=$(find_tree "$@")
private=
private_folder "$tree"
if [ -n "$private" ] && [ -z "$GIT_DIR" ]; then
  exec "$real" --git-dir="$private" --work-tree="$tree" "$@"
fi
exec "$real" "$@"
