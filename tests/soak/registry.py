"""A stand-in for npm's and pip's registries, with one made-up package, that can hang up."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Registry:
    def __init__(self, world, url):
        self.world, self.url, self.pages = world, url, {}
        self.cut = lambda: None  # the share of a download after which to hang up
        self.midway = lambda: None  # called just before that

    def add_wheel(self, pin, path, content):
        archive, name = io.BytesIO(), "made_up-1.0.0-py3-none-any.whl"
        about = {"METADATA": "Metadata-Version: 2.1\nName: made-up\nVersion: 1.0.0\n", "RECORD": ""}
        about["WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        with zipfile.ZipFile(archive, "w") as wheel:
            wheel.writestr(path, content)
            for file, text in about.items():
                wheel.writestr(f"made_up-1.0.0.dist-info/{file}", text)
        self.pages = {"index": f'<a href="/{name}">{name}</a>'.encode(), "file": archive.getvalue()}
        digest = hashlib.sha256(archive.getvalue()).hexdigest()
        self.world.write(pin / "requirements.txt", f"made-up==1.0.0 --hash=sha256:{digest}\n")

    def add_tarball(self, pin, package, path, content):
        archive, about = io.BytesIO(), {"name": package, "version": "1.0.0"}
        with tarfile.open(fileobj=archive, mode="w:gz") as tarball:
            for name, data in {"package.json": json.dumps(about).encode(), path: content}.items():
                entry = tarfile.TarInfo(f"package/{name}")
                entry.size = len(data)
                tarball.addfile(entry, io.BytesIO(data))
        integrity = (
            "sha512-" + base64.b64encode(hashlib.sha512(archive.getvalue()).digest()).decode()
        )
        dist = {"tarball": f"{self.url}/made-up.tgz", "integrity": integrity}
        index = {"name": package, "versions": {"1.0.0": about | {"dist": dist}}}
        self.pages = {"index": json.dumps(index).encode(), "file": archive.getvalue()}
        # Optional, as the real platform builds are: npm exits 0 when one of those fails.
        manifest = {"name": "pin", "optionalDependencies": {package: "1.0.0"}}
        locked = {"version": "1.0.0", "integrity": integrity, "optional": True}
        lock = {"lockfileVersion": 3, "packages": {"": manifest, f"node_modules/{package}": locked}}
        self.world.write(pin / "package.json", json.dumps(manifest))
        self.world.write(pin / "package-lock.json", json.dumps(lock))


@contextmanager
def running(world):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_file = self.path.endswith((".whl", ".tgz"))
            body = registry.pages["file" if is_file else "index"]
            share = registry.cut() if is_file else None
            with suppress(ConnectionError):
                self.send_response_only(200)
                self.send_header("Content-Type", "application/zip" if is_file else "text/html")
                self.send_header("Content-Length", len(body))
                self.end_headers()
                self.wfile.write(body if share is None else body[: int(len(body) * share)])
            if share is not None:
                registry.midway()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        registry = Registry(world, url := f"http://127.0.0.1:{server.server_port}")
        world.env |= {"PIP_CONFIG_FILE": "/dev/null", "PIP_INDEX_URL": url}
        world.env |= {"npm_config_registry": url, "npm_config_fetch_retries": "0"}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield registry
        finally:
            server.shutdown()
