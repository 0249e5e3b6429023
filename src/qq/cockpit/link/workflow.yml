# Written by `qq link --actions`. It delivers each ready Task on a runner of its own, and answers
# what writers have asked on the pull requests of earlier runs.
#
#   variable QQ_SOURCE  where pip finds qq: git+https://HOST/OWNER/qq@COMMIT
#   secret   QQ_TOKEN   pushes and opens pull requests; with GITHUB_TOKEN they would start no CI
#   secret              one of the providers' keys below
#   variable QQ_MODEL   optional: PROVIDER/ID
#   variable QQ_LABEL   optional: take only the Tasks, and also the issues, with this label
#   variable QQ_BUDGET  optional: dollars for each Task; 5 if unset
name: qq

on:
  workflow_dispatch:
  # schedule:
  #   - cron: "17 1 * * *"

permissions: {}

# Runners share no state, so only this keeps two runs from taking the same Task.
concurrency:
  group: qq-deliver

defaults:
  run:
    shell: bash

# Values reach scripts through the environment alone, so none of them can become code.
env:
  QQ_SOURCE: ${{ vars.QQ_SOURCE }}
  DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}

jobs:
  ready:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
      issues: read
      pull-requests: read
    outputs:
      tasks: ${{ steps.list.outputs.tasks }}
    steps:
      - name: Check the settings
        env:
          HAS_TOKEN: ${{ secrets.QQ_TOKEN != '' }}
        run: |
          if [ -z "$QQ_SOURCE" ] || [ "$HAS_TOKEN" != true ]; then
            echo "::error::Set the variable QQ_SOURCE and the secret QQ_TOKEN. See this workflow's file."
            exit 1
          fi
      - uses: actions/checkout@v4
        with:
          ref: ${{ env.DEFAULT_BRANCH }}
          fetch-depth: 0
          persist-credentials: false
      - name: Install qq
        run: pipx install -- "$QQ_SOURCE"
      - name: List the ready Tasks that have no branch yet, or a request to answer
        id: list
        env:
          LABEL: ${{ vars.QQ_LABEL }}
          XDG_STATE_HOME: ${{ runner.temp }}/state
          GH_TOKEN: ${{ github.token }}
          GH_ENTERPRISE_TOKEN: ${{ github.token }}
        run: |
          git remote set-head origin -- "$DEFAULT_BRANCH"
          git config "credential.$GITHUB_SERVER_URL.helper" \
            "!printf 'username=x-access-token\npassword=%s\n' \"\$GH_TOKEN\" #"
          BRANCHES=$(git for-each-ref --format='%(refname:lstrip=-1)' refs/remotes/origin)
          export BRANCHES
          qq task ready ${LABEL:+--label "$LABEL"} --json | python3 -I -c '
          import json, os, subprocess, sys
          branches = os.environ["BRANCHES"].split()
          matrix = []
          for task in json.load(sys.stdin)["tasks"]:
              begun = any(branch.startswith(task["id"].lower() + "-") for branch in branches)
              adopt = ["qq", "change", "adopt", "--json", "--", task["id"]]
              if not begun or subprocess.call(adopt, stdout=sys.stderr) == 0:
                  matrix.append({"id": task["id"], "number": len(matrix) + 1, "begun": begun})
          print("tasks=" + json.dumps(matrix[:256]))  # the largest there can be
          ' >> "$GITHUB_OUTPUT"

  deliver:
    name: deliver ${{ matrix.task.id }}
    needs: ready
    if: needs.ready.outputs.tasks != '[]'
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    permissions:
      contents: read
    strategy:
      fail-fast: false
      max-parallel: 4
      matrix:
        task: ${{ fromJSON(needs.ready.outputs.tasks) }}
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ env.DEFAULT_BRANCH }}
          fetch-depth: 0
          persist-credentials: false
      - name: Install the sandbox
        if: runner.environment == 'github-hosted'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install qq
        run: pipx install -- "$QQ_SOURCE"
      - name: Deliver
        env:
          TASK: ${{ matrix.task.id }}
          BEGUN: ${{ matrix.task.begun }}
          LABEL: ${{ vars.QQ_LABEL }}
          MODEL: ${{ vars.QQ_MODEL }}
          BUDGET: ${{ vars.QQ_BUDGET || '5' }}
          XDG_STATE_HOME: ${{ runner.temp }}/state
          GH_TOKEN: ${{ secrets.QQ_TOKEN }}
          GH_ENTERPRISE_TOKEN: ${{ secrets.QQ_TOKEN }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
        run: |
          git remote set-head origin -- "$DEFAULT_BRANCH"
          git config "credential.$GITHUB_SERVER_URL.helper" \
            "!printf 'username=x-access-token\npassword=%s\n' \"\$GH_TOKEN\" #"
          # The runner must not take a line that a model wrote for a workflow command.
          resume=$(python3 -I -c 'import secrets; print(secrets.token_hex())')
          echo "::stop-commands::$resume"
          trap 'echo "::$resume::"' EXIT
          # An issue may have been edited since it was listed, and only this label approves that.
          if [ -n "$LABEL" ]; then
            ready=$(qq task ready --label "$LABEL" --json)
            ids=$(python3 -I -c '
          import json, sys
          for task in json.load(sys.stdin)["tasks"]: print(task["id"])
          ' <<< "$ready")
            if ! grep -qxF -- "$TASK" <<< "$ids"; then
              echo "$TASK is no longer ready."
              exit 0
            fi
          fi
          if [ "$BEGUN" = true ]; then
            qq change adopt -- "$TASK" 2>&1
          fi
          qq deliver ${MODEL:+--model "$MODEL"} --budget "$BUDGET" --max-time 4h30m -- "$TASK" 2>&1
      - name: Keep the spans, for `qq observe merge`
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: qq-spans-${{ github.run_attempt }}-${{ matrix.task.number }}
          path: ${{ runner.temp }}/state/qq/spans/*/spans.jsonl
          if-no-files-found: ignore
