"""Where a model's calls go: its listed address, completed as Pi would complete it."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from qq.core.errors import QQError
from qq.models.pi_models import Choice

# What some providers read from the environment besides their key.
PROVIDER_VARIABLES = {
    "amazon-bedrock": ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_BEDROCK_FORCE_CACHE"),
    "azure": (
        "AZURE_OPENAI_BASE_URL",
        "AZURE_OPENAI_RESOURCE_NAME",
        "AZURE_OPENAI_API_VERSION",
        "AZURE_OPENAI_DEPLOYMENT_NAME_MAP",
    ),
    "cloudflare-ai-gateway": ("CLOUDFLARE_ACCOUNT_ID", "CLOUDFLARE_GATEWAY_ID"),
    "cloudflare-workers-ai": ("CLOUDFLARE_ACCOUNT_ID",),
}
_AZURE_ROOT = re.compile(
    r"(https://[^/]+\.(?:openai|cognitiveservices|ai)\.azure\.com)(/openai(/v1/responses.*)?)?/*"
)
_BEDROCK_REGION = re.compile(r"(?<=^https://bedrock-runtime\.)[a-z0-9-]+(?=\.amazonaws\.com)")
_COPILOT = "https://api.individual.githubcopilot.com"


def base_url(choice: Choice, env: Mapping[str, str], login: Mapping[str, Any]) -> str:
    """Returns the base address of a model, or says which setting it lacks."""
    url = choice.url.replace("{location}-", "")  # with a key, Vertex has one address
    if choice.provider == "azure" or choice.api == "azure-openai-responses":
        url = _azure(url, env)
    elif choice.api == "bedrock-converse-stream":
        url = _bedrock(choice, env)
    elif url == _COPILOT:
        url = _copilot(login)
    for name in re.findall(r"\{(\w+)\}", url):
        if not env.get(name):
            raise QQError(f"The address of {choice.provider} needs {name}. Set it.")
        url = url.replace(f"{{{name}}}", env[name])
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise QQError(f"The address of {choice.provider} has a bad host or port.") from None
    if not usable:
        remedy = "Give it a `baseUrl` in Pi's models.json, from http:// or https:// on."
        raise QQError(f"{choice.provider} has no address. {remedy}")
    return url.rstrip("/")


def _azure(listed: str, env: Mapping[str, str]) -> str:
    url = listed
    if resource := env.get("AZURE_OPENAI_RESOURCE_NAME"):
        url = f"https://{resource}.openai.azure.com"
    url = env.get("AZURE_OPENAI_BASE_URL", "").strip() or url
    if not url:
        raise QQError("Azure has no address. Set AZURE_OPENAI_BASE_URL.")
    if root := _AZURE_ROOT.fullmatch(url):
        return f"{root[1]}/openai/v1"
    return url


def _bedrock(choice: Choice, env: Mapping[str, str]) -> str:
    region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION")
    if arn := re.match(r"arn:[\w-]+:bedrock:([a-z0-9-]+):", choice.id):
        region = arn[1]
    if not region:
        return choice.url
    if not re.fullmatch(r"[a-z0-9-]+", region):
        raise QQError("AWS_REGION is not a region's name, such as eu-west-1.")
    return _BEDROCK_REGION.sub(region, choice.url)


def _copilot(login: Mapping[str, Any]) -> str:
    """Each Copilot plan has its own host, which its token names."""
    if named := re.search(r"proxy-ep=proxy\.([\w.-]+)", login.get("access", "")):
        return f"https://api.{named[1]}"
    if enterprise := login.get("enterpriseUrl"):
        return f"https://copilot-api.{enterprise.rpartition('//')[2].partition('/')[0]}"
    return _COPILOT
