"""Installing and uninstalling. Each edit is recorded before it is made, so it can be undone."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from qq.cockpit.install import edits as edits
from qq.cockpit.install.edits import Edit, Made
from qq.cockpit.install.plan import Want
from qq.core import config, documents, files, layout, paths
from qq.core.errors import QQError
from qq.models import pi_models


class Installation(files.Record):
    made: list[Made] = []
    folders: list[str] = []  # that did not exist before


class Step(Struct):
    action: Literal["add", "update", "present", "keep", "remove"]
    kind: str
    path: str
    detail: str

    @property
    def changes(self) -> bool:
        return self.action not in ("present", "keep")


def _record_file() -> Path:
    return layout.install_record()


def _recorded() -> Installation:
    return files.load(_record_file(), Installation) if _record_file().exists() else Installation()


def _earlier(edit: Edit, record: Installation) -> Made | None:
    """What an earlier install made in the same place: for a checkout since moved, say."""
    return next(
        (m for m in record.made if (m.edit.kind, m.edit.path) == (edit.kind, edit.path)), None
    )


def _step(want: Want, record: Installation) -> Step:
    edit, earlier = want.edit, _earlier(want.edit, record)
    ours = earlier.edit if earlier and edits.in_place(earlier.edit) else None
    if edits.in_place(edit):
        return Step("present", edit.kind, edit.path, want.title)
    if want.blocked or _in_the_way(edit, ours):
        return Step("keep", edit.kind, edit.path, want.otherwise)
    return Step("update" if ours else "add", edit.kind, edit.path, want.title)


def _in_the_way(edit: Edit, ours: Edit | None) -> bool:
    path = Path(edit.path)
    if not next(above for above in path.parents if os.path.lexists(above)).is_dir():
        return True
    if edit.kind == "link" and paths.real(path.parent).is_relative_to(paths.real(edit.content)):
        return True  # the operator has linked that whole folder to qq's
    if not os.path.lexists(path) or edit.kind == "pin":
        return False
    if not edit.appends:
        return not ours
    if not (path.is_file() and os.access(path, os.W_OK)):
        return True
    if edit.kind == "model":
        try:
            text = f"{files.decode_text(edits.without(ours or edit), path)}\n{edit.content}"
            documents.convert(documents.parse_yaml(text, path), config.OperatorConfig, path)
        except QQError:
            return True  # it has `roles` already
    return False


def steps_for(wants: list[Want]) -> list[Step]:
    record = _recorded()
    return [_step(want, record) for want in wants]


def apply(wants: list[Want]) -> list[Step]:
    targets = [_record_file(), *(Path(want.edit.path) for want in wants)]
    absent = {str(above) for path in targets for above in path.parents if not above.exists()}
    with files.lock(_record_file().with_suffix(".lock")):
        record, steps = _recorded(), []
        record.folders = sorted({*record.folders, *absent})
        for want in wants:
            steps.append(step := _step(want, record))
            if not step.changes:
                continue
            if want.model:
                pi_models.choose(want.model)
            if earlier := _earlier(want.edit, record):
                edits.undo(earlier)
                record.made.remove(earlier)
            record.made.append(made := edits.describe_before(want.edit))
            files.save(_record_file(), record, spare=True, durable=True)
            edits.make(made)
        files.save(_record_file(), record, spare=True)
    return steps


def removal_plan() -> list[Step]:
    steps = []
    for edit in (
        made.edit for made in reversed(_recorded().made) if os.path.lexists(made.edit.path)
    ):
        if edit.kind == "pin" or edits.in_place(edit):
            detail = "only what qq appended" if edit.appends else ""
            steps.append(Step("remove", edit.kind, edit.path, detail))
        else:
            steps.append(Step("keep", edit.kind, edit.path, "you have changed it since"))
    return steps


def remove() -> None:
    if not _record_file().exists():
        return
    if any(map(files.is_locked, layout.run_locks())):
        raise QQError("A delegate is running on the pinned tools. See `qq runs list --all`.")
    with files.lock(lock := _record_file().with_suffix(".lock")):
        record = _recorded()
        for made in reversed(record.made):
            edits.undo(made)
        files.spare_of(_record_file()).unlink(missing_ok=True)
        _record_file().unlink(missing_ok=True)
        lock.unlink(missing_ok=True)
    for folder in [*map(str, paths.state_dir().iterdir()), *reversed(record.folders)]:
        with suppress(OSError):  # only an empty folder goes
            os.rmdir(folder)
