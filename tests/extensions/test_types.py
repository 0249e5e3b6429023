import json
import subprocess

from support.pi import NODE
from support.supplies import pin, typescript
from support.world import ROOT


def test_every_extension_type_checks_against_the_pinned_pi(installed_pins, tmp_path):
    (tmp_path / "node_modules").symlink_to(pin("pi") / "node_modules")
    (tmp_path / "extensions").symlink_to(ROOT / "extensions")
    (tmp_path / "package.json").write_text('{"type": "module"}')
    # Proves that Pi's types are really in force, and have not quietly become `any`.
    (tmp_path / "wrong.ts").write_text(
        'import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";\n'
        "// @ts-expect-error\nexport default (pi: ExtensionAPI) => pi.registerNothing();\n"
    )
    options = dict.fromkeys(
        ["strict", "noEmit", "noUnusedLocals", "skipLibCheck", "allowImportingTsExtensions", "preserveSymlinks"], True
    ) | {"module": "nodenext", "target": "es2023", "types": ["node"]}  # fmt: skip
    files = [str(path.relative_to(ROOT)) for path in (ROOT / "extensions").rglob("*.ts")]
    project = {"compilerOptions": options, "files": [*files, "wrong.ts"]}
    (tmp_path / "tsconfig.json").write_text(json.dumps(project))
    done = subprocess.run([NODE, typescript()], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
