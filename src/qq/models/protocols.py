"""The wire protocols that the relay carries, by Pi's names for them."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Protocol:
    """Where a protocol's model calls go, and what its replies call each count of tokens."""

    paths: str  # a pattern for what follows the base address
    input: str
    output: tuple[str, ...]  # these add up
    cache_read: tuple[str, ...]  # these are spellings of one count
    cache_write: str = ""
    input_includes_cache: bool = True


_CHAT = Protocol(
    paths="/chat/completions",
    input="prompt_tokens",
    output=("completion_tokens",),
    cache_read=(
        "prompt_tokens_details.cached_tokens",
        "prompt_cache_hit_tokens",
        "cached_tokens",
        "num_cached_tokens",
    ),
    cache_write="prompt_tokens_details.cache_write_tokens",
)
_RESPONSES = Protocol(
    paths="/responses(/compact)?",
    input="input_tokens",
    output=("output_tokens",),
    cache_read=("input_tokens_details.cached_tokens",),
    cache_write="input_tokens_details.cache_write_tokens",
)
_GEMINI = Protocol(
    paths=r"/models/(?P<model>[\w.-]+):(streamG|g)enerateContent",
    input="promptTokenCount",
    output=("candidatesTokenCount", "thoughtsTokenCount"),
    cache_read=("cachedContentTokenCount",),
)

PROTOCOLS = {
    "openai-completions": _CHAT,
    "mistral-conversations": replace(_CHAT, paths="/v1/chat/completions"),
    "openai-responses": _RESPONSES,
    "azure-openai-responses": _RESPONSES,
    "openai-codex-responses": replace(_RESPONSES, paths=f"(/codex)?{_RESPONSES.paths}"),
    "google-generative-ai": _GEMINI,
    "google-vertex": replace(_GEMINI, paths=rf"(/v\w+)?/publishers/google{_GEMINI.paths}"),
    "google-interactions": Protocol(
        paths="/interactions:createPerUserQuota",
        input="total_input_tokens",
        output=("total_output_tokens", "total_thought_tokens"),
        cache_read=("total_cached_tokens",),
    ),
    "anthropic-messages": Protocol(
        paths="/v1/messages(?P<free>/count_tokens)?",
        input="input_tokens",
        output=("output_tokens",),
        cache_read=("cache_read_input_tokens",),
        cache_write="cache_creation_input_tokens",
        input_includes_cache=False,
    ),
    "bedrock-converse-stream": Protocol(
        paths=r"/model/(?P<model>\w[\w.:%-]*)/converse(-stream)?",
        input="inputTokens",
        output=("outputTokens",),
        cache_read=("cacheReadInputTokens",),
        cache_write="cacheWriteInputTokens",
        input_includes_cache=False,
    ),
    "pi-messages": Protocol(
        paths="/messages",
        input="input",
        output=("output",),
        cache_read=("cacheRead",),
        cache_write="cacheWrite",
        input_includes_cache=False,
    ),
}
