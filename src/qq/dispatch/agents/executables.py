"""Finding a program that the operator's config names, for it to run confined."""

import os
from pathlib import Path

from qq.core import paths, pins, programs
from qq.core.errors import QQError


def locate(command: str, what: str) -> tuple[Path, Path]:
    """Returns the program, and what must be readable for it to start. Errors name `what`."""
    if command.startswith(("/", "~")):
        program = Path(command).expanduser()
        if not (program.is_file() and os.access(program, os.X_OK)):
            raise QQError(f"config.yaml: {what} {command} is not an executable file.")
    elif "/" in command:  # it would name a program in whichever checkout qq stands in
        raise QQError(f"config.yaml: {what} {command} is a relative path.")
    else:
        program = programs.require(command)
    if command in pins.PROGRAMS and not programs.override(command):
        return program, pins.folder(command)
    return program, paths.real(program)
