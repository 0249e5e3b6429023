"""The servers that CI starts as containers, as commands that run the same programs directly."""

import re
import shlex

from qq.cockpit.link.tree import Manifest, strings, table
from qq.core.config import Service

# PostgreSQL refuses to run as root, who can take another id in a namespace of its own.
_NOT_AS_ROOT = 'pg() { [ $UID != 0 ] || set -- unshare --user "$@"; "$@"; }'


def equivalent(container: Manifest) -> Service | None:
    """Returns the service that stands in for a container, if qq knows one."""
    image = str(container.get("image")).partition(":")[0].rpartition("/")[2]
    if image in ("postgres", "postgresql", "postgis", "pgvector"):
        return _postgres(_port(container, 5432), table(container, "env"))
    if image in ("redis", "valkey"):
        port = _port(container, 6379)
        return Service(
            f'{image}-server --port {port} --dir "$TMPDIR"', f"{image}-cli -p {port} ping"
        )
    if image == "mongo":
        port = _port(container, 27017)
        return Service(f'mongod --port {port} --dbpath "$TMPDIR"', f": </dev/tcp/127.0.0.1/{port}")
    return None


def _port(container: Manifest, usual: int) -> int:
    for mapping in strings(container.get("ports")):
        if found := re.fullmatch(rf"(\d+):{usual}(/tcp)?", mapping):
            return int(found[1])
    return usual


def _postgres(port: int, env: dict[str, str]) -> Service:
    """Returns a server with the container's user and database, which takes any password."""
    user = env.get("POSTGRES_USER") or "postgres"
    database = env.get("POSTGRES_DB") or user
    steps = [f'pg initdb -D "$TMPDIR/data" -U {shlex.quote(user)} -A trust -E UTF8 --no-sync']
    if database != "postgres":
        statement = shlex.quote('CREATE DATABASE "{}"'.format(database.replace('"', '""')))
        steps.append(f'pg postgres --single -D "$TMPDIR/data" postgres <<<{statement}')
    steps.append(f'pg postgres -D "$TMPDIR/data" -p {port} -k ""')
    return Service(
        "; ".join([_NOT_AS_ROOT, *steps]), f"pg_isready -h 127.0.0.1 -p {port} -U postgres"
    )
