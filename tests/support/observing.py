"""Spans for tests, with short names for ids and seconds for times."""

import hashlib
import json
from datetime import UTC, datetime, timedelta

import msgspec

from qq.core.git.repository import Repository
from qq.observe import store
from qq.observe.spans import Context

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


def hexed(name, digits=16):
    return hashlib.sha256(str(name).encode()).hexdigest()[:digits]


def at(seconds):
    return NOON + timedelta(seconds=seconds)


def span(id, start=0, end=1, *, parent=None, name="work", trace="t", attributes=None, **fields):
    ids = Context(hexed(trace, 32), hexed(id), parent and hexed(parent), hexed("root"))
    usual = {"phase": "implementation", "actor": "implementer", "status": "ok", "source": "test"}
    return ids.span(name, at(start), at(end), attributes=attributes or {}, **usual | fields)


def line(*args, **fields):
    return msgspec.json.encode(span(*args, **fields)) + b"\n"


def stored(world, *spans):
    """The world's repository, once `spans` are in its store."""
    repo = Repository(world.repo / ".git")
    store.append(repo, spans)
    return repo


def entries(path):
    return [json.loads(text) for text in path.read_bytes().splitlines()]
