"""What a provider's error means: its cause, its remedy, and whether waiting will help."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache

from qq.core.errors import Outcome, QQError
from qq.core.text import one_line
from qq.models import pi_install

_LIMIT = re.compile(r"(?i)rate.?limit|usage.?limit|too many requests|hit your .*limit")
# A place in the request, such as `messages.429.content`. Its numbers and names are no verdict.
_FIELD = re.compile(r"(?i)\b[a-z_]+(?:\.\d+|\[\d+\])[\w.\[\]]*")
_STATUS = re.compile(r"\W*([45]\d\d)\b")
# Pi's judgement misses a stream that breaks inside an event, and other agents' words.
_ALSO_PASSING = re.compile(r"(?i)error reading response|connection|unavailable")
# Z.AI and OpenAI give these the status 429.
_ALSO_LASTING = re.compile(r"(?i)insufficient[ _](?:balance|credit|funds)|request too large for")
_REPLY_TOO_LONG = "max_output_tokens"  # Codex reports it as a broken stream
_NO_CREDIT = "Waiting will not help: add credit or raise the quota, or choose another model."
_TRY_LATER = "Go on when the provider is back, or give the role a model to fall back to."
_REMEDIES = {
    401: "Check the key, or log in again with Pi's /login.",
    402: _NO_CREDIT,
    403: "Check that the account may use this model.",
    404: "Check the model's id and its `baseUrl`.",
}
# Where bodies keep their words, the most telling first. OpenRouter's `raw` is its provider's body.
_MESSAGE_KEYS = ("metadata", "raw", "message", "Message", "msg", "error", "errors", "detail")
_LABEL_KEYS = ("title", "code", "type")
_PAGE = re.compile(r"(?is)<(?:!doctype|html)(?:.*?<title>(.*?)</title>)?")
_PART = r"(\d+(?:\.\d+)?) ?(ms|milli|[smhd])(?:ec|in|our|r|ay)?(?:second|ond|ute)?s?(?![a-z])"
_WAIT = re.compile(rf"(?i)(?:again in|retry.?(?:after|in)|resets? in):? ~?((?:{_PART} ?)+)")
_EPOCH = re.compile(r"(?i)resets?_?at\W+(\d{10})\b")
_MOMENT = re.compile(r"(?i)(?:reset|again)\D{1,12}(\d{4}-\d\d-\d\d[T ][\d:.]+(?:Z|[+-]\d\d:\d\d))")
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


class ProviderError(QQError):
    """A turn that ended because a model call failed, and what can be done about it."""

    def __init__(
        self,
        said: str,
        *,
        retry_at: float | None = None,
        prompt_delivered: bool = False,
        answered: bool = False,
    ) -> None:
        status = _status(said)
        self.limited = is_limit(said)
        # Such as a spent quota.
        self.lasting = bool(_pi_patterns()["lasting"].search(said) or _ALSO_LASTING.search(said))
        self.passing = not self.lasting and _is_passing(said, status)
        self.reset = stated_reset(said, retry_at)
        self.retry_at = self.reset or _end_of_stated_wait(said) or retry_at
        self.prompt_delivered = prompt_delivered  # the session holds this turn's prompt
        self.answered = answered  # an earlier call of the turn went through
        cause = f"{in_words(said).rstrip('.')}. {self._remedy(status)}".strip()
        if self.limited:
            super().__init__(f"The provider's limit was reached: {cause}", Outcome.PAUSED)
        else:
            super().__init__(f"The model failed: {cause}", Outcome.FAILED)

    def _remedy(self, status: int) -> str:
        if status in _REMEDIES:
            return _REMEDIES[status]
        if self.lasting and not self.reset:
            return _NO_CREDIT
        if self.limited:
            return "Go on once it has reset, or choose another model."
        return _TRY_LATER if self.passing else ""


@cache
def _pi_patterns() -> dict[str, re.Pattern[str]]:
    """The pinned Pi's own patterns for `lasting` and `passing` errors."""
    sources = json.loads((pi_install.warmed() / "errors.json").read_bytes())
    return {kind: re.compile(source, re.IGNORECASE) for kind, source in sources.items()}


def _status(said: str) -> int:
    found = _STATUS.match(said)
    return int(found[1]) if found else 0


def _is_passing(said: str, status: int) -> bool:
    if status:
        return status >= 500 or status in (408, 429)
    if _REPLY_TOO_LONG in said:
        return False
    said = _FIELD.sub("", said)
    return bool(_pi_patterns()["passing"].search(said) or _ALSO_PASSING.search(said))


def failure_in(reply: str) -> str | None:
    """Returns the error in a reply whose status said success, if it is a page or only an error."""
    reply = reply.lstrip()
    if page := _PAGE.match(reply):
        title = page[1] or "no title"
        return f"It answered with a web page ({title}). Check its `baseUrl` in Pi's models.json."
    with suppress(ValueError, RecursionError):
        body = json.loads(reply)
        if isinstance(body, dict) and body.get("error") and not body.get("usage"):
            return reply
    return None


def in_words(said: str) -> str:
    """Returns an error as one line, with the message in place of a JSON body or a web page."""
    if page := _PAGE.search(said):
        said = said[: page.start()] + (page[1] or "a web page")
    before, brace, rest = said.partition("{")
    with suppress(ValueError, RecursionError):
        body, end = json.JSONDecoder().raw_decode(brace + rest)
        message = _message(body, _MESSAGE_KEYS)
        # With only a label and words after it, the JSON is what a message quotes, as of a schema.
        if not (message or (brace + rest)[end:].strip("]. \n")):
            message = _message(body, _MESSAGE_KEYS + _LABEL_KEYS)
        if message:
            return in_words(f"{before.rstrip('[ ')} {message}")  # a gateway may quote another's
    return one_line(said, 400)


def _message(body: object, keys: tuple[str, ...]) -> str:
    if isinstance(body, list):
        return "; ".join(filter(None, (_message(entry, keys) for entry in body)))
    if isinstance(body, dict):
        for key in keys:
            if found := _message(body.get(key), keys):
                place = body.get("loc")  # as pydantic has it
                if key == "msg" and isinstance(place, list):
                    return f"{'.'.join(map(str, place))}: {found}"
                return found
    return body if isinstance(body, str) else ""


def retry_time(headers: Mapping[str, str]) -> float | None:
    """The epoch second at which a failed reply's headers say to try again."""
    from email.utils import parsedate_to_datetime

    after = headers.get("retry-after", "")
    if re.fullmatch(r"\d{1,9}(\.\d+)?", after):
        return time.time() + float(after)
    with suppress(ValueError):
        return parsedate_to_datetime(after).timestamp()
    reset = headers.get("anthropic-ratelimit-unified-reset", "")
    rejected = headers.get("anthropic-ratelimit-unified-status") == "rejected"
    if rejected and re.fullmatch(r"\d{10}", reset):
        return float(reset)
    return None


def is_limit(said: str) -> bool:
    words = _FIELD.sub("", said)
    if _LIMIT.search(words):
        return True
    if status := _status(said):
        return status == 429
    return bool(re.search(r"\b429\b", words))


def says_to_wait(said: str, retry_at: float | None) -> bool:
    """Whether a limit has stated its end, or an outage that it will last over a minute."""
    if stated_reset(said, retry_at) is not None:
        return True
    until = _end_of_stated_wait(said) or retry_at or 0
    return until - time.time() > 60


def _end_of_stated_wait(said: str) -> float | None:
    """The epoch second at which a wait such as "try again in 1m 30s" ends."""
    wait = _WAIT.search(said)
    if not wait:
        return None
    parts = re.findall(_PART, wait[1].lower())
    return time.time() + sum(float(amount) * _SECONDS[unit] for amount, unit in parts)


def stated_reset(said: str, retry_at: float | None = None) -> float | None:
    """When a rate or usage limit ends, in epoch seconds, if the error or its headers say."""
    if not is_limit(said):
        return None
    if until := _end_of_stated_wait(said) or retry_at:
        return until
    if epoch := _EPOCH.search(said):
        return float(epoch[1])
    if moment := _MOMENT.search(said):
        with suppress(ValueError):
            return datetime.fromisoformat(moment[1]).timestamp()
    return None
