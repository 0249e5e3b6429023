"""Every script that qq ships or generates runs under the bash 3.2 of macOS.

Nothing lists them: each shell file is read, and each string in the source and the extensions.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from qq.sandbox.unmounted import git_shim
from support.old_bash import problems, strings_in
from support.world import ROOT

OLD_BASH = "/bin/bash" if sys.platform == "darwin" else os.environ.get("QQ_OLD_BASH")
needs_old_bash = pytest.mark.skipif(not OLD_BASH, reason="needs macOS, or QQ_OLD_BASH")
FOLDERS = ("benchmarks", "bin", "cockpit", "delegation", "extensions", "skills", "src", ".ci")
SHEBANG = re.compile(rb"#!\S*(/|/env )(ba)?sh\b")
JAVASCRIPT_STRING = re.compile(r"""(["'`])((?:\\.|(?!\1)[^\\])*)\1""", re.S)
FENCED = re.compile(r"```(?:ba)?sh\n(.*?)```", re.S)
TOO_NEW = [
    "x=$(case a in a) echo one ;; esac); echo $x",
    "x=$(for a in a; do\n  case $a in\n  (b) ;;\n  a) echo one ;;\n esac\ndone); echo $x",
    "x=$(cat <<END\nit's\nEND\n)",
    "declare -A names",
    "f() { local -n other=a; }; f",
    "mapfile lines </dev/null",
    "a=B; echo ${a,,}",
    "a=b; echo ${a^}",
    "a=abc; echo ${a:0:-1}",
    "a=(1 2); echo ${a[-1]}",
    "echo a |& cat",
    "echo a &>> /dev/null",
    "case a in a) : ;& b) : ;; esac",
    "[[ -v HOME ]]",
    "sleep 0 & wait -n",
    "shopt -s globstar",
    "read -t 0.1 a <<< a",
    ": ${BASHPID:?}",
    "#!/bin/sh\ncat <(echo a)",
]
OLD_ENOUGH = [
    "x=$(case a in (a) echo one ;; esac); echo $x",
    "f() { case $1 in a) echo one ;; esac; }; x=$(f a)",
    "x=`case a in a) echo one ;; esac`",
    "a=abc; echo ${a:-1} ${a: -1} ${a%,*} ${#a}; declare -a list; export -n a",
    "set -o pipefail; cat <(echo a) &> /dev/null",
]


def shipped():
    found = [ROOT / "tests/run"]
    for folder in FOLDERS:
        found += filter(Path.is_file, (ROOT / folder).rglob("*"))
    return found


def is_shell_file(path):
    return path.suffix in (".sh", ".bash") or SHEBANG.match(path.read_bytes())


def scripts_in(path):
    if path.suffix == ".py":
        return strings_in(path.read_text())
    if path.suffix in (".ts", ".js", ".mjs"):
        return [text for _, text in JAVASCRIPT_STRING.findall(path.read_text())]
    if path.suffix == ".md":
        return FENCED.findall(path.read_text())
    if is_shell_file(path):
        return [path.read_text()]
    return []


def test_nothing_needs_a_newer_bash():
    found = {}
    for path in shipped():
        for script in set(scripts_in(path)):
            found |= dict.fromkeys(problems(script), str(path.relative_to(ROOT)))
    assert found == {}


def test_the_assembled_git_shim_needs_no_newer_bash():
    assert list(problems(git_shim({Path("/a b"): Path("/it's")}))) == []


def test_a_script_is_found_however_python_builds_it():
    source = """
A = f"x=$(case {word} in a) : ;; esac)"
B = "\\n".join(["x=$(", "case b in", "b) : ;;", "esac)"])
C = "x=$(case c in " + pattern + ") : ;; esac)"
"""
    found = set()
    for script in strings_in(source):
        found.update(problems(script))
    assert found >= {"a) : ;;", "b) : ;;", "word) : ;;"}


@pytest.mark.parametrize("script", TOO_NEW + OLD_ENOUGH)
def test_the_check_tells_new_from_old(script):
    assert any(problems(script)) == (script in TOO_NEW)


def old_shell(script, *options):
    """Runs `script` in the real bash 3.2, as `sh` if its first line says so."""
    name = "sh" if script.startswith("#!/bin/sh") else "bash"
    return subprocess.run([name, *options, "-c", script], executable=OLD_BASH, capture_output=True)


@needs_old_bash
@pytest.mark.parametrize("script", TOO_NEW + OLD_ENOUGH)
def test_the_real_shell_agrees(script):
    ran = old_shell(script)
    assert bool(ran.returncode or ran.stderr) == (script in TOO_NEW)


@needs_old_bash
def test_the_real_shell_parses_every_shell_file():
    scripts = [path.read_text() for path in shipped() if is_shell_file(path)]
    scripts.append(git_shim({Path("/a b"): Path("/it's")}))
    assert [ran.stderr for script in scripts if (ran := old_shell(script, "-n")).returncode] == []
