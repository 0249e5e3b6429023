"""The pinned Pi, and what is derived from it once so that every later start is quick."""

import hashlib
from pathlib import Path

from qq.core import files, paths, pins, process, programs

# Nothing from the checkout or the operator's own Pi is loaded as code.
FLAGS = (
    "--mode",
    "json",
    "--no-approve",
    "--no-extensions",
    "--no-skills",
    "--no-prompt-templates",
    "--no-themes",
)
_EXTENSION = paths.INSTALL / "extensions" / "delegate" / "envelope.ts"
_DERIVE = Path(__file__).with_name("pi_derive.mjs")


def command() -> tuple[list[Path], list[Path]]:
    """The argv that starts Pi, and the paths it has to read."""
    node = programs.require("node")
    readable = [node, pins.install("pi")]
    if chosen := programs.override("pi"):
        return [chosen], [chosen, *readable]
    return [node, pins.program("pi")], readable


def environment(agent_folder: Path, warmed: Path) -> dict[str, str]:
    return {
        "PI_CODING_AGENT_DIR": str(agent_folder),
        "PI_OFFLINE": "1",
        "PI_SKIP_VERSION_CHECK": "1",
        "NODE_COMPILE_CACHE": str(warmed / "compile-cache"),
        "QQ_ENVELOPE_SCHEMA": str(paths.ENVELOPE_SCHEMA),
    }


def warmed() -> Path:
    """A folder with Pi's model catalog, qq's extension as JavaScript, and a compile cache.

    Delegates get it read-only: a cache that one could write would be code for the next.
    """
    inputs = [_EXTENSION.read_bytes(), _DERIVE.read_bytes(), pins.folder("node").name.encode()]
    name = f"{pins.folder('pi').name}-warm-{hashlib.sha256(b''.join(inputs)).hexdigest()[:8]}"
    return pins.build_once(pins.folder("pi").with_name(name), lambda: "preparing Pi", _warm)


def _warm(target: Path) -> None:
    from qq.models import scripted

    node = programs.require("node")
    scratch = files.private_dir(target / "scratch")
    packages = pins.install("pi") / "node_modules" / "@earendil-works"
    process.run([node, _DERIVE, packages, _EXTENSION, target], env={}, name="reading Pi's catalog")
    script = scripted.conversation(scripted.bash("true"), scripted.envelope())
    with scripted.ScriptedModel(script) as model:
        model.configure(scratch)
        env = environment(scratch, target) | {"HOME": str(scratch), "TMPDIR": str(scratch)}
        extension = ("--extension", target / "envelope.mjs")
        argv: process.Argv = [node, pins.program("pi"), *FLAGS, "--no-context-files", *extension]
        process.run(argv, cwd=scratch, env=env, stdin=b"Warm up.", name="warming Pi")
    files.remove_tree(scratch)
