"""Does to a repository what OpenWiki 0.3.3's src/ingestion/code-mode.ts does, with no model.

OPENWIKI_THEN is a shell command that stands for the agent's work. OPENWIKI_OLD writes the workflow
on every run, over any that is there, as earlier versions did.
"""

import os
import sys
from pathlib import Path

START, END = "<!-- OPENWIKI:START -->", "<!-- OPENWIKI:END -->"

mode, command, printing = sys.argv[1:4]
assert mode == "code" and command in ("--init", "--update") and printing == "--print"
workflow = Path(".github/workflows/openwiki-update.yml")
if os.environ.get("OPENWIKI_OLD") or (command == "--init" and not workflow.exists()):
    workflow.parent.mkdir(parents=True, exist_ok=True)
    workflow.write_text("name: OpenWiki Update\n")
for path in (Path("AGENTS.md"), Path("CLAUDE.md")):
    text, block = path.read_text() if path.exists() else "", f"{START}\nSee openwiki/.\n{END}"
    if START in text:
        path.write_text(text.partition(START)[0] + block + text.partition(END)[2])
    else:
        path.write_text(text.rstrip() + ("\n\n" if text.strip() else "") + block + "\n")
Path("openwiki").mkdir(exist_ok=True)
Path("openwiki/quickstart.md").write_text(f"Written by {command}\n")
os.execv("/bin/sh", ["sh", "-c", os.environ.get("OPENWIKI_THEN", "true")])
