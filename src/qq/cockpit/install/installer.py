"""Installing and uninstalling. Each edit is recorded before it is made, so it can be undone."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from qq.cockpit.install import edits
from qq.cockpit.install.edits import Edit, MadeEdit
from qq.cockpit.install.plan import PlannedEdit
from qq.core import config, documents, files, layout, paths
from qq.core.errors import QQError
from qq.models import pi_models

Action = Literal["add", "update", "present", "keep", "remove"]


class Installation(files.Record):
    """What `qq install` has done on this machine."""

    made: list[MadeEdit] = []
    folders: list[str] = []  # that did not exist before


class Step(Struct):
    """What installing or uninstalling does at one path."""

    action: Action
    kind: str
    path: str
    detail: str

    @property
    def changes(self) -> bool:
        return self.action not in ("present", "keep")


def steps_for(plan: list[PlannedEdit]) -> list[Step]:
    """Returns what `apply` would do."""
    record = _load_record()
    return [_step(planned, record) for planned in plan]


def apply(plan: list[PlannedEdit]) -> list[Step]:
    """Makes the edits that are not in place yet, and returns what it did."""
    new_folders = _missing_folders(plan)
    steps = []
    with files.lock(layout.install_lock()):
        record = _load_record()
        record.folders = sorted(new_folders.union(record.folders))
        for planned in plan:
            step = _step(planned, record)
            if step.changes:
                _make(planned, record)
            steps.append(step)
        files.save(layout.install_record(), record, spare=True)
    return steps


def removal_plan() -> list[Step]:
    """Returns what `remove` would do."""
    steps = []
    for made in reversed(_load_record().made):
        edit = made.edit
        if not os.path.lexists(edit.path):
            continue
        if edit.kind == "pin" or edits.in_place(edit):
            detail = "only what qq appended" if edit.appends else ""
            steps.append(_step_for(edit, "remove", detail))
        else:
            steps.append(_step_for(edit, "keep", "you have changed it since"))
    return steps


def remove() -> None:
    """Undoes every recorded edit, newest first, and removes the folders that this empties."""
    record_file = layout.install_record()
    if not record_file.exists():
        return
    if any(map(files.is_locked, layout.run_locks())):
        raise QQError("A delegate is running on the pinned tools. See `qq runs list --all`.")
    with files.lock(layout.install_lock()):
        record = _load_record()
        for made in reversed(record.made):
            edits.undo(made)
        files.spare_of(record_file).unlink(missing_ok=True)
        record_file.unlink(missing_ok=True)
        layout.install_lock().unlink(missing_ok=True)
    for folder in [*map(str, paths.state_dir().iterdir()), *reversed(record.folders)]:
        with suppress(OSError):  # only an empty folder goes
            os.rmdir(folder)


def _load_record() -> Installation:
    if not layout.install_record().exists():
        return Installation()
    return files.load(layout.install_record(), Installation)


def _missing_folders(plan: list[PlannedEdit]) -> set[str]:
    folders = set(layout.install_record().parents)
    for planned in plan:
        folders.update(Path(planned.edit.path).parents)
    return {str(folder) for folder in folders if not folder.exists()}


def _make(planned: PlannedEdit, record: Installation) -> None:
    """Records an edit and makes it, in place of any earlier one at its path."""
    if planned.model:
        pi_models.choose(planned.model)
    if earlier := _made_earlier(planned.edit, record):
        edits.undo(earlier)
        record.made.remove(earlier)
    made = edits.describe_before(planned.edit)
    record.made.append(made)
    files.save(layout.install_record(), record, spare=True, durable=True)
    edits.make(made)


def _made_earlier(edit: Edit, record: Installation) -> MadeEdit | None:
    """Returns what an earlier install made in the same place: for a checkout since moved, say."""
    for made in record.made:
        if made.edit.kind == edit.kind and made.edit.path == edit.path:
            return made
    return None


def _step_for(edit: Edit, action: Action, detail: str) -> Step:
    return Step(action=action, kind=edit.kind, path=edit.path, detail=detail)


def _step(planned: PlannedEdit, record: Installation) -> Step:
    edit = planned.edit
    if edits.in_place(edit):
        return _step_for(edit, "present", planned.title)
    earlier = _made_earlier(edit, record)
    outdated = None
    if earlier and edits.in_place(earlier.edit):
        outdated = earlier.edit
    if planned.blocked or _is_obstructed(edit, outdated):
        return _step_for(edit, "keep", planned.advice)
    if outdated:
        return _step_for(edit, "update", planned.title)
    return _step_for(edit, "add", planned.title)


def _is_obstructed(edit: Edit, outdated: Edit | None) -> bool:
    """Whether something of the operator's is in the way. `outdated` is qq's own, and is not."""
    path = Path(edit.path)
    nearest_parent = next(filter(os.path.lexists, path.parents))
    if not nearest_parent.is_dir():
        return True
    if edit.kind == "link" and paths.real(path.parent).is_relative_to(paths.real(edit.content)):
        return True  # the operator has linked that whole folder to qq's
    if not os.path.lexists(path) or edit.kind == "pin":
        return False
    if not edit.appends:
        return outdated is None
    if not (path.is_file() and os.access(path, os.W_OK)):
        return True
    return edit.kind == "model" and _would_break_config(edit, outdated)


def _would_break_config(edit: Edit, outdated: Edit | None) -> bool:
    """Whether the config would be invalid with the edit, as when it has `roles` already."""
    path = Path(edit.path)
    try:
        theirs = files.decode_text(edits.without(outdated or edit), path)
        parsed = documents.parse_yaml(f"{theirs}\n{edit.content}", path)
        documents.convert(parsed, config.OperatorConfig, path)
    except QQError:
        return True
    return False
