"""The variables that lead a confined command's tools to qq's proxy."""

from collections.abc import Mapping

_PROXY_VARIABLES = (
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "http_proxy",
    "https_proxy",
    # Yarn 2 and later read only these.
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
    # These outrank a company's proxy in a granted config file, which is out of reach.
    "npm_config_proxy",
    "npm_config_https_proxy",
)
_LOCAL_HOSTS = "localhost,127.0.0.1,::1"
# Not JAVA_TOOL_OPTIONS, which every Java program would announce in its output.
_JAVA_BUILD_TOOLS = ("MAVEN_OPTS", "GRADLE_OPTS", "SBT_OPTS")


def with_proxy(env: Mapping[str, str], port: int) -> dict[str, str]:
    """Returns `env`, which names the command's HOME, with a proxy on a loopback `port`."""
    result = dict(env)
    result |= dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{port}")
    result |= dict.fromkeys(("NO_PROXY", "no_proxy"), _LOCAL_HOSTS)
    result["NODE_USE_ENV_PROXY"] = "1"
    java = _java_options(env["HOME"], port)
    for name in _JAVA_BUILD_TOOLS:
        result[name] = f"{env.get(name, '')} {java}".strip()
    return result


def _java_options(home: str, port: int) -> str:
    """Returns the proxy and home as options, since Java reads neither from the environment."""
    options = ["-Daether.connector.http.useSystemProperties=true"]  # Maven 3.9
    for scheme in ("http", "https"):
        options += [f"-D{scheme}.proxyHost=127.0.0.1", f"-D{scheme}.proxyPort={port}"]
    if " " not in home:  # Maven splits its options at every space, quoted or not
        options.append(f"-Duser.home={home}")
    return " ".join(options)
