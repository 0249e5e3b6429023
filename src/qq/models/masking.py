"""Masking the credential in a reply that began well, and may end in an error that quotes it."""

import re

from qq.core.text import redact, spellings_of

_ERROR = re.compile(rb'"error"(?!\s*:\s*null)|event: ?error|response\.failed|:exception-type')
_LONGEST_MARK = 20
# A shorter key may be a plain word, as local servers take, and the model's words must stay whole.
_NEVER_A_WORD = 20


class StreamMask:
    """Passes each chunk on at once, but for an end that may be the start of a secret."""

    def __init__(self, secrets: list[str]) -> None:
        self._secrets = secrets
        self._unmistakable = [secret for secret in secrets if len(secret) >= _NEVER_A_WORD]
        self._has_failed = False
        self._recent = b""
        self.held = b""

    def feed(self, chunk: bytes) -> bytes:
        """Returns what can be passed on now."""
        self._recent = self._recent[-_LONGEST_MARK:] + chunk
        for mark in _ERROR.finditer(self._recent):
            # What follows a mark tells `"error": null` from an error.
            self._has_failed |= bool(self._recent[mark.end() :].strip(b": nul"))
        secrets = self._secrets if self._has_failed else self._unmistakable
        data = redact(self.held + chunk, secrets)
        starts = [_start_of_part(data, secret) for secret in spellings_of(tuple(secrets))]
        end = min(starts, default=len(data))
        self.held = data[end:]
        return data[:end]


def _start_of_part(data: bytes, secret: bytes) -> int:
    """Where `data` ends in the beginning of `secret`, or else its length."""
    start = data.find(secret[:1], max(0, len(data) - len(secret)))
    while start >= 0:
        if secret.startswith(data[start:]):
            return start
        start = data.find(secret[:1], start + 1)
    return len(data)
