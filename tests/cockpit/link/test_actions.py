"""The workflow, under actionlint and act. Its jobs run on this host, against a real Gitea."""

import json
import os
import re
import shlex
import socket
import subprocess

import pytest
import yaml

from qq.cockpit.link import actions
from qq.core.git import repository
from qq.models.scripted import bash, envelope
from support.backlog import write_task
from support.delivery import agents
from support.world import QQ, commit, hand_over, need

# What each `uses:` does on GitHub, as far as the workflow depends on it.
STAND_INS = {
    "actions/checkout@v4": (
        ("ref", "fetch-depth", "persist-credentials"),
        'git init -q . && git remote add origin "$ORIGIN" && git -c "http.extraHeader=Authorization: token $READ_TOKEN" fetch -q origin && git checkout -q "$REF"',
    ),
    "actions/upload-artifact@v4": (
        ("name", "path", "if-no-files-found"),
        'for file in $FILES; do curl -fsS -X PUT --data-binary "@$file" "${ACTIONS_RUNTIME_URL}upload/$GITHUB_RUN_ID?itemPath=$NAME/spans.jsonl"; done',
    ),
}


@pytest.fixture
def workflow(inside):
    return inside.write(*actions.workflow(repository.locate()[0]))


def act(world, hosted, *secrets):
    """Runs the workflow with an environment that holds no forge token of the operator's."""
    flags = []
    for name, (inputs, script) in STAND_INS.items():
        env = {"REF": "${{ inputs.ref }}", "NAME": "${{ inputs.name }}", "FILES": "${{ inputs.path }}"}  # fmt: skip
        runs = {"using": "composite", "steps": [{"shell": "bash", "run": script, "env": env}]}
        action = {"name": name, "description": name, "inputs": {key: {"description": key} for key in inputs}, "runs": runs}  # fmt: skip
        path = world.write(world.root / name / "action.yml", yaml.safe_dump(action))
        flags += ["--local-repository", f"{name}={path.parent}"]
    world.program("qq", f'exec {shlex.join(QQ)} "$@"')
    world.program("pipx", 'test "$*" = "install -- git+file:///qq"')
    programs = world.program("sudo", "exit 1").parent
    event = world.write(world.root / "event.json", '{"repository": {"default_branch": "main"}}')
    held = socket.create_server(("127.0.0.1", 0))
    port = held.getsockname()[1]
    hand_over(held)
    env = {name: value for name, value in world.env.items() if name != "GITEA_TOKEN"} | {
        "PATH": f"{programs}:{world.env['PATH']}", "ACT_DISABLE_VERSION_CHECK": "1",
        "GIT_CONFIG_GLOBAL": os.devnull, "ORIGIN": f"{hosted.url}.git", "READ_TOKEN": world.env["GITEA_TOKEN"],
    }  # fmt: skip
    argv = [
        world.act, "workflow_dispatch", "-e", event, "-P", "ubuntu-24.04=-self-hosted", *flags,
        "--action-offline-mode", "--no-skip-checkout", "--no-cache-server",
        "--container-daemon-socket", "-", "--env", f"GITHUB_SERVER_URL={hosted.server.url}",
        "--artifact-server-addr", "127.0.0.1", "--artifact-server-port", str(port),
        "--artifact-server-path", world.root / "artifacts", "--var", "QQ_SOURCE=git+file:///qq",
        *(part for secret in (f"GITHUB_TOKEN={env['READ_TOKEN']}", *secrets) for part in ("-s", secret)),
    ]  # fmt: skip
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(argv, cwd=world.repo, env=env, text=True, timeout=400, **streams)


def test_actionlint_passes_and_no_script_holds_an_expression(workflow):
    linted = subprocess.run([need("actionlint"), workflow], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout
    parsed = yaml.safe_load(workflow.read_text())
    steps = [step for job in parsed["jobs"].values() for step in job["steps"]]
    assert not [step for step in steps if "${{" in step.get("run", "")]
    assert {step["uses"] for step in steps if "uses" in step} == set(STAND_INS)
    assert parsed["permissions"] == {}
    permissions = {name: job["permissions"] for name, job in parsed["jobs"].items()}
    assert permissions == {
        "ready": {"contents": "read", "issues": "read", "pull-requests": "read"},
        "deliver": {"contents": "read"},
    }


@pytest.mark.parametrize(("listed", "delivered"), [("issue-1", True), ("issue-12", False)])
def test_a_runner_delivers_only_what_its_label_still_approves(workflow, inside, listed, delivered):
    steps = yaml.safe_load(workflow.read_text())["jobs"]["deliver"]["steps"]
    [step] = [step for step in steps if step.get("name") == "Deliver"]
    assert step["env"]["LABEL"] == "${{ vars.QQ_LABEL }}"
    ready = shlex.quote(json.dumps({"tasks": [{"id": listed}]}))
    answers = (
        f'case "$*" in "task ready --label a b --json") echo {ready};; *) echo "ran $1";; esac'
    )
    script = f"git() {{ :; }}; qq() {{ {answers}; }}\n{step['run']}"
    env = inside.env | {"TASK": "issue-1", "LABEL": "a b"}
    argv = ["bash", "-eo", "pipefail", "-c", script]
    done = subprocess.run(argv, env=env, capture_output=True, text=True, check=True)
    assert ("ran deliver" in done.stdout) is delivered


def test_each_ready_task_gets_a_runner_a_pull_request_and_a_span_artifact(gitea, world):
    world.act = need("act")
    world.write(*actions.workflow(repository.locate(world.repo)[0]))
    write_task(world, "T-1", "Quote ' and $(touch ${HOME}/pwned)")
    write_task(world, "T-2", "Second")
    write_task(world, "T-3", "Later", dependencies=["T-1"])
    world.gate(checks=["test -f feature.txt"])
    world.configure(delivery={"ci_grace": "1s"})
    hosted = gitea.host(world)
    agents(world, bash("env"), commit(), envelope())
    token = world.env["GITEA_TOKEN"]

    refused = act(world, hosted)
    assert refused.returncode and "Set the variable QQ_SOURCE" in refused.stdout, refused.stdout
    done = act(world, hosted, f"QQ_TOKEN={token}")
    assert done.returncode == 0, done.stdout[-6000:]
    assert sorted(re.match(r"T-\d", pull["title"])[0] for pull in hosted.pulls()) == ["T-1", "T-2"]
    assert not (world.home / "pwned").exists()
    assert token not in json.dumps([request.body for request in world.model.requests])

    artifacts = list(world.root.glob("artifacts/*/*/spans.jsonl"))
    assert len(artifacts) == 2 and not world.spans()
    assert world.qq("observe", "merge", *artifacts).code == 0
    roots = [span for span in world.spans() if span["name"] == "invoke_workflow"]
    assert sorted(span["attributes"]["task.id"] for span in roots) == ["T-1", "T-2"]

    [second] = [pull["number"] for pull in hosted.pulls() if pull["title"].startswith("T-2")]
    hosted.say(second, "/qq Say it better.")
    agents(world, commit(content="better"), envelope("It is better."))
    again = act(world, hosted, f"QQ_TOKEN={token}")
    assert again.returncode == 0, again.stdout[-6000:]
    assert 'tasks=[{"id": "T-2", "number": 1, "begun": true}]' in again.stdout
    [(_, reply)] = hosted.posts(second)
    assert "It is better." in reply and len(hosted.pulls()) == 2
