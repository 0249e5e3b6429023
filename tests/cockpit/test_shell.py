# ruff: noqa: F811
"""The shell integration, typed at in real bash and zsh under a private tmux."""

import subprocess

import pytest

from qq.cli.main import COMMANDS
from qq.models import scripted
from support.tmux import tmux  # noqa: F401
from support.world import ROOT, need, wait_for

SOURCE = f". {ROOT}/cockpit/shell/qq.sh"
RC = {
    "bash": f"PS1='ready$ '; HISTCONTROL=ignoreboth; PROMPT_COMMAND='true;'; set -u\n{SOURCE}\n{SOURCE}\n",
    "zsh": f"PS1='ready$ '\n{SOURCE}\n{SOURCE}\n",
}


class Shell:
    def __init__(self, server, program):
        self.tmux, self.world = server, server.world
        self.pane = server.window(program, "-i")

    def screen(self):
        return self.tmux.screen(self.pane).rstrip()

    def ends_with(self, text):
        try:
            wait_for(lambda: self.screen().endswith(text))
        except AssertionError:
            pytest.fail(f"{text!r} does not end:\n{self.screen()}")
        return self.screen()

    def type(self, text):
        self.tmux.press(self.pane, "-l", "--", text)

    def run(self, command):
        """What the command printed."""
        prompts = self.screen().count("ready$")
        self.type(f"{command}\r")
        wait_for(lambda: self.screen().count("ready$") > prompts)
        return self.ends_with("ready$").split("ready$")[-2].partition("\n")[2].strip()


@pytest.fixture(params=["bash", "zsh"])
def shell(request, world, tmux):
    world.write(world.home / f".{request.param}rc", RC[request.param])
    world.write(world.home / ".zshenv", "unsetopt global_rcs\n")
    made = Shell(tmux, need(request.param))
    made.ends_with("ready$")
    return made


@pytest.mark.parametrize("name", ["bash", "zsh"])
def test_sourcing_runs_no_program_and_extends_path_once(world, name):
    script = f'PATH=/nowhere; {SOURCE}; {SOURCE}; echo "$PATH $QQ_HOME"'
    env = {"HOME": str(world.home)}
    done = subprocess.run([need(name), "-c", script], env=env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"{ROOT}/bin:/nowhere {ROOT}\n", "")


def test_tab_completes_commands_subcommands_options_and_roles(shell):
    assert shell.run("_qq_words '' qq").split() == list(COMMANDS)
    completions = {"qq unin": "stall", "qq runs canc": "el", "qq runs list --al": "l", "qq dispatch impl": "ementer"}  # fmt: skip
    for typed, rest in completions.items():
        shell.type(f"\x15{typed}\t")
        shell.ends_with(f"ready$ {typed}{rest}")


@pytest.mark.parametrize("shell", ["zsh"], indirect=True)
def test_tab_completes_when_compinit_runs_later_in_the_rc(shell):
    shell.world.write(shell.world.home / ".zshrc", RC["zsh"] + "autoload compinit; compinit -uD\n")
    shell.run("exec zsh")
    shell.type("qq-observe summ\t")
    shell.ends_with("qq-observe summarize")


def test_qqcd_goes_to_the_focused_worktree_else_qq_home_or_asks_fzf(shell):
    need("fzf")
    home = shell.world.home
    for name in ("src/odd $(name) here", "src/zebra-one", "src/zebra-two", ".hidden/odd"):
        (home / name).mkdir(parents=True)
    shell.tmux.attach()
    assert shell.run("cd /; qqcd; pwd") == str(shell.world.repo)
    shell.tmux("select-window", "-t", shell.pane)
    assert shell.run("cd /; QQ_HOME=~/src; qqcd; pwd") == str(home / "src")
    assert shell.run("qqcd odd; pwd") == str(home / "src/odd $(name) here")
    assert shell.run("qqcd nosuchfolder; echo $?") == "qqcd: no folder was chosen.\n1"
    shell.type("qqcd zebra; pwd\r")
    wait_for(lambda: "zebra-two" in shell.screen())
    shell.type("-two")
    wait_for(lambda: "zebra-one" not in shell.screen())
    shell.type("\r")
    shell.ends_with(f"{home}/src/zebra-two\nready$")


def test_a_picked_command_waits_at_the_prompt_even_after_a_pipe(shell):
    command = r"""printf '%s\n' "$(touch ran)" `pwd` \e é"""
    shell.world.script(scripted.envelope(f"```sh\nls\n```\n```sh\n{command}\ntouch too\n```"))
    shell.type("echo context | qq ask how\r")
    shell.ends_with("(1/2, or Enter for none):")
    shell.type("7\r2\r")
    assert "[0n" not in shell.ends_with(f"ready$ {command}\ntouch too")
    assert shell.world.git("status", "--porcelain") == ""
    shell.type("\r")
    wait_for((shell.world.repo / "too").exists)


def test_last_sends_the_failed_command_and_its_output_and_does_not_rerun_it(shell):
    world = shell.world
    shell.run("echo earlier-secret")
    assert "did not fail" in shell.run("qq ask --last")
    world.write("place", "")
    shell.run("echo x >> count; ls place")
    (world.repo / "place").unlink()
    shell.run("echo x >> count; ls place")  # a repeat, which bash's history leaves out
    shell.run("")
    assert "Done." in shell.run("qq ask --last")
    order = world.model.requests[0].last
    assert "exited 2\n\n```\necho x >> count; ls place\n```" in order
    assert "No such file or directory" in order
    assert "earlier-secret" not in order
    assert (world.repo / "count").read_text() == "x\nx\n"
    shell.run("false")
    shell.run(" false hidden")
    assert "kept out of" in shell.run("qq ask --last")
