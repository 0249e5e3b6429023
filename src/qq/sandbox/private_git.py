"""A git folder of the delegate's own, which borrows the shared objects and can change nothing."""

import os
import shutil
from pathlib import Path

from qq.core import files, paths
from qq.core.git import Git
from qq.sandbox.context import ExtraAccess
from qq.sandbox.records import PrivateRepo

# What shapes files and commits. Remotes stay out, since their URLs can hold tokens, and so does
# signing, since the operator's key is out of reach.
_COPIED_SETTINGS = (
    "core.autocrlf", "core.eol", "core.filemode", "core.ignorecase", "core.symlinks",
    "core.precomposeunicode", "core.sparsecheckout", "index.sparse", "extensions.objectformat",
    "filter.",
)  # fmt: skip


def create_private_repos(checkout: Git, into: Path) -> tuple[list[PrivateRepo], ExtraAccess]:
    """Private folders that mirror `checkout` and its submodules as they are now."""
    loans, extra = [], ExtraAccess()
    for number, real in enumerate([checkout, *checkout.submodules()]):
        head, branch, private = real.text("rev-parse", "HEAD"), real.branch(), into / str(number)
        assert real.tree
        borrowed = create(private, real, f"ref: refs/heads/{branch}" if branch else head)
        copy_index(real, private)
        if (sparse := real.folder / "info" / "sparse-checkout").exists():
            shutil.copy(sparse, private / "info")
        if real is not checkout:
            # Without mounts, git still follows a submodule's pointer to learn its commit.
            borrowed += [real.folder / name for name in ("HEAD", "refs", "packed-refs")]
        loans.append(PrivateRepo(str(private), str(real.folder), str(real.tree), head, branch))
        extra += ExtraAccess(read=borrowed, write=[private], git_folders={real.tree: private})
    return loans, extra


def copy_index(real: Git, private: Path) -> None:
    for state in (real.folder / "index", *real.folder.glob("sharedindex.*")):
        if state.exists():
            shutil.copy2(state, private)  # its time tells git which entries to trust


def common_folder(real: Git) -> Path:
    pointer = real.folder / "commondir"
    relative = os.fsdecode(pointer.read_bytes()).strip() if pointer.exists() else "."
    return paths.real(real.folder / relative)


def object_folders(real: Git) -> list[Path]:
    """The object stores that a borrower has to read."""
    common = common_folder(real)
    found = [common / "objects"]
    for objects in found:
        if (alternates := objects / "info" / "alternates").exists():
            named = os.fsdecode(alternates.read_bytes()).split("\n")
            found += {paths.real(objects / name) for name in named if name} - set(found)
    return [path for path in (*found, common / "lfs" / "objects") if path.exists()]


def create(private: Path, real: Git, head: str) -> list[Path]:
    """Writes a git folder with the refs of `real`. Returns the folders it borrows from."""
    common = common_folder(real)
    files.private_dir(private / "refs")
    kinds = ("refs/heads", "refs/remotes", "refs/tags")
    refs = "".join(f"{target} {name}\n" for name, target in real.refs(*kinds).items())
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git", "ignore")
    ignores = [Path(real.config.get("core.excludesfile") or usual), common / "info" / "exclude"]
    content: dict[str, str | bytes] = {
        "HEAD": f"{head}\n",
        "packed-refs": refs,
        "config": _config(real),
        "objects/info/alternates": f"{common / 'objects'}\n",
        "info/exclude": b"\n".join(_bytes(path.expanduser()) for path in ignores),
    }
    for name in ("shallow", "info/attributes"):
        if (common / name).exists():
            content[name] = _bytes(common / name)
    for name, value in content.items():
        files.write_atomic(private / name, value)
    return object_folders(real)


def _bytes(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _config(real: Git) -> str:
    settings = {key: v for key, v in real.config.items() if key.startswith(_COPIED_SETTINGS)}
    settings |= real.identity | {"core.repositoryformatversion": "1", "gc.auto": "0"}
    settings |= {"commit.gpgsign": "false", "tag.gpgsign": "false", "maintenance.auto": "false"}
    lines = []
    for key, value in settings.items():
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        header = f"{section} {_quote(subsection)}" if subsection else section
        lines.append(f"[{header}]\n\t{name} = {_quote(value)}\n")
    return "".join(lines)


def _quote(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
