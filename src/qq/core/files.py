"""Private folders, atomic writes, whole-line appends, stored records and locks."""

import codecs
import fcntl
import io
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, ClassVar, TypeVar

import msgspec

from qq.core import paths
from qq.core.errors import QQError

MB = 1024 * 1024


class Record(msgspec.Struct, kw_only=True):
    """Base of every JSON file qq stores. A kind whose format changes raises both numbers."""

    FORMAT: ClassVar[int] = 1
    version: int = 1

    @classmethod
    def migrate(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Returns the content of an older format's file in today's format."""
        return stored


R = TypeVar("R", bound=Record)
Migration = Callable[[dict[str, Any]], Any]


def private_dir(path: Path) -> Path:
    """Creates `path` and any missing parents for this user alone."""
    if not path.is_dir():
        private_dir(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def open_private(path: Path, mode: str) -> IO[bytes]:
    private_dir(path.parent)
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))


def is_plain(path: Path) -> bool:
    """True for a regular file with no symlink on the way to it."""
    return os.path.isfile(path) and paths.real(path) == path


def write_atomic(
    path: Path, content: str | bytes, mode: int | None = None, durable: bool = False
) -> None:
    """Replaces a file whole, or not at all.

    `durable` waits for the disk. So does replacing any file outside qq's own state.
    """
    if path.exists() and not path.is_relative_to(paths.state_dir()):
        durable = True
    folder = os.open(private_dir(path.parent), os.O_RDONLY)
    try:
        with _draft(path, folder) as draft:
            with open_private(draft, "xb") as file:
                file.write(os.fsencode(content))
                if mode is not None:
                    draft.chmod(mode)
                if durable:
                    file.flush()
                    os.fsync(file)
            draft.replace(path)
        if durable:
            os.fsync(folder)
    finally:
        os.close(folder)


@contextmanager
def _draft(path: Path, folder: int) -> Iterator[Path]:
    """Yields a name for a new version of `path`, and deletes what is left under it.

    A writer that has the folder to itself uses a fixed name, so it clears a killed one's.
    """
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        draft = path.with_name(f".{path.name}.qq-draft")
    except OSError:
        draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    draft.unlink(missing_ok=True)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def append_lines(path: Path, lines: bytes) -> None:
    """Appends LF-ended lines whole. A torn tail is closed first, so it spoils nothing new."""
    with open_private(path, "a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        size = file.seek(0, os.SEEK_END)
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            lines = b"\n" + lines
        file.write(lines)


def decode_text(content: bytes, source: object, limit: int = MB) -> str:
    """Returns UTF-8 `content` as text with LF line ends and no BOM."""
    if len(content) > limit:
        raise QQError(f"{source} is larger than the limit of {limit // MB} MB.")
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise QQError(f"{source} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None


def decode_loosely(content: bytes) -> str:
    """Returns text with LF line ends and no BOM, from a file that qq has no cause to refuse."""
    is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as from PowerShell
    encoding = "utf-16" if is_utf_16 else "utf-8-sig"
    return io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace").read()


def read_text(path: Path, limit: int = MB) -> str:
    with path.open("rb") as file:
        return decode_text(file.read(limit + 1), path, limit)


def spare_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.spare")


def save(path: Path, record: Record, spare: bool = False, durable: bool = False) -> None:
    """Writes a record. `spare` keeps a second copy, for one that work cannot go on without."""
    content = msgspec.json.encode(record) + b"\n"
    if spare:
        write_atomic(spare_of(path), content)
    write_atomic(path, content, durable=durable)


def load(path: Path | str, kind: type[R], migrate: Migration | None = None) -> R:
    """Reads a record of today's format or an older one. The file is left as it is.

    `migrate` replaces the kind's own, where that needs more than the file holds.
    """
    with open(path, "rb", buffering=0) as file:
        content = file.readall()
    try:
        return _decode(content, kind, path, migrate or kind.migrate)
    except (msgspec.DecodeError, LookupError, TypeError) as error:
        cut_short = not content.endswith(b"\n")
        if cut_short:
            with suppress(FileNotFoundError, QQError):
                return load(spare_of(Path(path)), kind, migrate)
        raise QQError(f"{path} is damaged ({error}). Move it away to go on without it.") from None


def _decode(content: bytes, kind: type[R], source: object, migrate: Migration) -> R:
    """Returns the record that `content` holds, migrated if its format is an older one."""
    with suppress(msgspec.ValidationError):
        record = msgspec.json.decode(content, type=kind)
        if record.version == kind.FORMAT:
            return record
    stored = msgspec.json.decode(content, type=dict[str, Any])
    version = stored.get("version", 1)
    if version > kind.FORMAT:
        raise QQError(f"{source} was written by a newer qq. Upgrade qq to read it.")
    if version < kind.FORMAT:
        stored = migrate(stored)
    return msgspec.convert(stored, kind)


def load_each(
    parent: Path,
    name: str,
    kind: type[R],
    *,
    problems: list[str],
    migrate: Migration | None = None,
) -> Iterator[R]:
    """Yields the record `name` in each folder of `parent`. The unreadable go to `problems`."""
    if not parent.is_dir():
        return
    for entry in list(os.scandir(parent)):
        try:
            yield load(f"{entry.path}/{name}", kind, migrate)
        except (FileNotFoundError, NotADirectoryError):
            continue  # just begun, or just reaped
        except (QQError, OSError) as error:
            problems.append(str(error))


def remove_tree(path: Path) -> None:
    """Deletes a scratch folder, even one whose subfolders a tool made read-only."""
    import shutil

    shutil.rmtree(path, ignore_errors=True)
    if not path.exists():
        return
    path.chmod(0o700)
    for parent, folders, _ in os.walk(path):
        for name in folders:
            folder = Path(parent, name)
            if not folder.is_symlink():
                folder.chmod(0o700)
    shutil.rmtree(path)


def remove(path: Path) -> None:
    """Deletes a scratch folder, file or link, if it is there. A link's target stays."""
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def lock(path: Path, busy: str | None = None) -> Iterator[None]:
    """Holds a lock that dies with its process. Waits for it, or refuses with `busy`."""
    with open_private(path, "ab") as file:
        if busy is None:
            fcntl.flock(file, fcntl.LOCK_EX)
        elif not _take_soon(file):
            raise QQError(busy)
        yield


@contextmanager
def lock_for_child(path: Path) -> Iterator[IO[bytes]]:
    """Holds a lock, and yields it to be a child's input, so that it outlives a killed qq."""
    with open_private(path, "a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file


def _take_soon(file: IO[bytes]) -> bool:
    """Tries for a lock briefly, since `is_locked` in another process holds it for an instant."""
    for _ in range(10):
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(0.02)
    return False


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
