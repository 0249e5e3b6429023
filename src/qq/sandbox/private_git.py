"""A git folder of the delegate's own, which borrows the shared objects and can change nothing."""

import os
import shutil
from pathlib import Path

from qq.core import files, paths
from qq.core.git import Git, encryption, partial_clone
from qq.sandbox.context import ExtraAccess
from qq.sandbox.records import PrivateRepo

# What shapes files and commits. Remotes stay out, since their URLs can hold tokens, and so does
# signing, since the operator's key is out of reach.
_COPIED_SETTINGS = (
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.symlinks",
    "core.precomposeunicode",
    "core.sparsecheckout",
    "index.sparse",
    "extensions.objectformat",
    "filter.",
)

_FIXED_SETTINGS = {
    "core.repositoryformatversion": "1",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "commit.gpgsign": "false",
    "tag.gpgsign": "false",
}


def create_private_repos(checkout: Git, into: Path) -> tuple[list[PrivateRepo], ExtraAccess]:
    """Creates private folders that mirror `checkout` and its submodules as they are now."""
    private_repos = []
    access = ExtraAccess()
    for number, real in enumerate([checkout, *checkout.submodules()]):
        assert real.tree
        head = real.text("rev-parse", "HEAD")
        branch = real.branch()
        private = into / str(number)
        borrowed = _write(private, real, f"ref: refs/heads/{branch}" if branch else head)
        _copy_index(real, private)
        if real is not checkout:
            # Without mounts, git still follows a submodule's pointer to learn its commit.
            borrowed += [real.folder / "HEAD", real.folder / "refs", real.folder / "packed-refs"]
        private_repo = PrivateRepo(
            private=str(private),
            folder=str(real.folder),
            tree=str(real.tree),
            head=head,
            branch=branch,
        )
        private_repos.append(private_repo)
        access += ExtraAccess(read=borrowed, write=[private], git_folders={real.tree: private})
    return private_repos, access


def _copy_index(real: Git, private: Path) -> None:
    for index in (real.folder / "index", *real.folder.glob("sharedindex.*")):
        if index.exists():
            shutil.copy2(index, private)  # its time tells git which entries to trust
    sparse = real.folder / "info" / "sparse-checkout"
    if sparse.exists():
        shutil.copy(sparse, private / "info")


def common_folder(real: Git) -> Path:
    """The git folder that `real` shares with its repository's other worktrees."""
    pointer = real.folder / "commondir"
    if not pointer.exists():
        return paths.real(real.folder)
    return paths.real(real.folder / os.fsdecode(pointer.read_bytes()).strip())


def object_folders(real: Git) -> list[Path]:
    """The object stores that a private folder has to read: alternates and LFS included."""
    common = common_folder(real)
    stores = [common / "objects"]
    for store in stores:  # grows as alternates are found
        alternates = os.fsdecode(_bytes(store / "info" / "alternates"))
        for name in filter(None, alternates.split("\n")):
            alternate = paths.real(store / name)
            if alternate not in stores:
                stores.append(alternate)
    stores.append(common / "lfs" / "objects")
    return list(filter(Path.exists, stores))


def create(private: Path, real: Git, commit: str) -> list[Path]:
    """Writes a git folder that can check all of `commit` out. Returns the folders it borrows."""
    partial_clone.fetch_files(real, commit)
    return _write(private, real, commit)


def _write(private: Path, real: Git, head: str) -> list[Path]:
    """Writes a git folder with the refs of `real`. Returns the folders it borrows from."""
    common = common_folder(real)
    files.private_dir(private / "refs")
    refs = real.refs("refs/heads", "refs/remotes", "refs/tags")
    content: dict[str, str | bytes] = {
        "HEAD": f"{head}\n",
        "packed-refs": "".join(f"{target} {name}\n" for name, target in refs.items()),
        "config": _config(real),
        "objects/info/alternates": f"{common / 'objects'}\n",
        "info/exclude": _global_ignores(real) + b"\n" + _bytes(common / "info" / "exclude"),
    }
    for name in ("shallow", "info/attributes"):
        if (common / name).exists():
            content[name] = _bytes(common / name)
    for name, value in content.items():
        files.write_atomic(private / name, value)
    return object_folders(real)


def _global_ignores(real: Git) -> bytes:
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git", "ignore")
    return _bytes(Path(real.config.get("core.excludesfile") or usual).expanduser())


def _bytes(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _config(real: Git) -> str:
    copied = {}
    for key, value in real.config.items():
        if key.startswith(_COPIED_SETTINGS) and not encryption.is_setting(key):
            copied[key] = value
    lines = []
    for key, value in (copied | real.identity | _FIXED_SETTINGS).items():
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        if subsection:
            section += f" {_quote(subsection)}"
        lines.append(f"[{section}]\n\t{name} = {_quote(value)}\n")
    return "".join(lines)


def _quote(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
