"""OpenWiki's sandbox. Its model has a shell, so it gets its checkout and its own settings alone."""

import io
import os
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from qq.core import config, files, layout, paths, process
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.text import redact
from qq.sandbox import choice, granted, private_git, secret_values
from qq.sandbox.base import Command
from qq.sandbox.context import ExtraAccess, SandboxContext
from qq.sandbox.ignored import hooks
from qq.sandbox.proxy import Address
from qq.sandbox.records import Denial

_NAME = "qq-openwiki"
_LINK_SETTINGS = '/bin/ln -s "$OPENWIKI_CONFIG_DIR" "$HOME/.openwiki" && exec "$@"'
_OWN_VARIABLES = (
    "OPENWIKI_",
    "ANTHROPIC_",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_DEFAULT_REGION",
    "AWS_REGION",
    "BASETEN_",
    "BEDROCK_",
    "COPILOT_",
    "FIREWORKS_",
    "GEMINI_",
    "GOOGLE_CLOUD_",
    "NEBIUS_",
    "NVIDIA_API_KEY",
    "NVIDIA_BASE_URL",
    "OPENAI_",
    "OPENROUTER_",
)
_MODEL_HOSTS = (
    "api.anthropic.com",
    "api.fireworks.ai",
    "api.githubcopilot.com",
    "api.openai.com",
    "api.tokenfactory.nebius.com",
    "auth.openai.com",
    "chatgpt.com",
    "generativelanguage.googleapis.com",
    "inference.baseten.co",
    "integrate.api.nvidia.com",
    "openrouter.ai",
)
# These open more than a model, so only the provider that needs them gets them.
_CLOUDS = {
    "bedrock": ("AWS_", "*.amazonaws.com"),
    "gemini-enterprise": ("GOOGLE_", "*.googleapis.com"),
}
_SETTING = re.compile(r"""(?m)^(?:export )?(\w+) *= *["']?([^\s"']*)""")


class Confinement:
    """What OpenWiki is given in one checkout."""

    def __init__(self, repo: Repository, checkout: Git) -> None:
        self.repo = repo
        self.checkout = checkout
        self.grants = config.operator_config().grants("openwiki", repo)
        named = os.environ.get("OPENWIKI_CONFIG_DIR", "").strip() or "~/.openwiki"
        self.folder = paths.real(Path(named).expanduser())
        if paths.real(Path.home()).is_relative_to(self.folder):
            raise QQError(f"OPENWIKI_CONFIG_DIR would open all of {self.folder}. Name a subfolder.")
        self.settings = self._stored_settings() | os.environ
        self.cloud = _CLOUDS.get(self.settings.get("OPENWIKI_PROVIDER", "").lower())
        prefixes = _OWN_VARIABLES + (self.cloud[:1] if self.cloud else ())
        self.env = {name: value for name, value in os.environ.items() if name.startswith(prefixes)}

    def _stored_settings(self) -> dict[str, str]:
        text = "\n".join(secret_values.texts_of([self.folder / ".env"]))
        return dict(_SETTING.findall(text))

    def handed_in(self) -> granted.Granted:
        """Returns all that it could read and no commit may hold, its own credentials included."""
        found = granted.gather(self.repo, self.grants, self.checkout)
        found.secrets.extend(secret_values.in_files([self.folder / ".env"]))
        for name, value in self.env.items():
            found.secrets.extend(secret_values.in_variable(name, value))
        return found

    @contextmanager
    def start(self, argv: process.Argv, note: Callable[[str], None]) -> Iterator["Running"]:
        """Runs OpenWiki for the length of the block. The caller holds the repository's lock."""
        tree = self.checkout.tree
        assert tree
        scratch = layout.scratch() / f"{_NAME}-{self.repo.id}"
        denied: set[Denial] = set()
        # As for a reader: the checkout may be the operator's own, and the files that they
        # add meanwhile must not be taken for a delegate's.
        context = SandboxContext(
            sandbox=choice.choose(config.operator_config().sandbox),
            repo=self.repo,
            tree=tree,
            scratch=scratch,
            writable=False,
            grants=self.grants,
            on_denial=denied.add,
            cache="none",
            checkout=self.checkout,
        )
        env = {"OPENWIKI_TELEMETRY_DISABLED": "1"} | self.env
        env["OPENWIKI_CONFIG_DIR"] = str(files.private_dir(self.folder))
        command = Command(["/bin/sh", "-c", _LINK_SETTINGS, _NAME, *argv], tree, env)
        access = ExtraAccess(
            read=[_installation(Path(argv[0]))],
            write=[tree, self.folder],
            endpoints=self._endpoints(),
        )
        files.remove_tree(scratch)
        try:
            access += private_git.create_private_repos(self.checkout, context.folders.git_root)[1]
            hooks.put_back(self.checkout)  # after a run whose qq was killed
            guard = hooks.kept_as_they_are(self.checkout, context.operators_files().hidden)
            with guard, context.start(command, access) as child:
                running = Running(child, [*context.secrets, *self.handed_in().secrets])
                yield running
            if child.returncode:
                context.explain_failure(running.said.getvalue(), access)
        finally:
            files.remove_tree(scratch)
            for denial in sorted(denied, key=str):
                note(f"denied {denial.target}: allow it with `{denial.setting}` in your config")

    def _endpoints(self) -> list[Address]:
        hosts = _MODEL_HOSTS + (self.cloud[1:] if self.cloud else ())
        found = [(host, 443) for host in hosts]
        for name, value in self.settings.items():
            if not (name.startswith(_OWN_VARIABLES) and name.endswith("_BASE_URL")):
                continue
            with suppress(ValueError):  # OpenWiki says what is wrong with it
                url = urlsplit(value)
                if url.hostname:
                    found.append((url.hostname, url.port or (80 if url.scheme == "http" else 443)))
        return found


class Running:
    """OpenWiki in its sandbox."""

    def __init__(self, child: process.Child, secrets: list[str]) -> None:
        self.child = child
        self.said = io.StringIO()
        self._secrets = secrets

    def lines(self, check: Callable[[], None]) -> Iterator[str]:
        """Yields what it prints, with secrets masked."""
        for raw in process.lines(self.child, check):
            line = redact(raw, self._secrets).decode(errors="replace")
            self.said.write(line)
            yield line.rstrip("\n")

    def interrupt(self) -> None:
        """Sends Ctrl-C to it, but not to the sandbox, which would kill it at once."""
        import psutil

        with suppress(psutil.Error):
            for member in psutil.Process(self.child.pid).children(recursive=True):
                with suppress(psutil.Error):
                    if _NAME not in member.cmdline():
                        member.send_signal(signal.SIGINT)


def _installation(program: Path) -> Path:
    """Returns what must be readable for `program` to start."""
    real = paths.real(program)
    for folder in reversed(real.parents):
        if folder.name == "node_modules":
            return folder
    for folder in real.parents:
        if folder.name == "dist" and (folder.parent / "package.json").exists():
            return folder.parent
    return real
