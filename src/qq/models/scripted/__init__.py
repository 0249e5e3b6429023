"""A scripted model on loopback, for the demo and the tests. One script drives any agent."""

from qq.models.scripted.script import Reply, Request, Script, bash, conversation, envelope
from qq.models.scripted.server import MODEL, ScriptedModel

__all__ = [
    "MODEL",
    "Reply",
    "Request",
    "Script",
    "ScriptedModel",
    "bash",
    "conversation",
    "envelope",
]
