"""What the two SDKs share: their credentials, and the meaning of their errors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from interp_probe.errors import InputError, first_line
from interp_probe.llm.endpoint import Endpoint
from interp_probe.llm.messages import CallFailed, LLMError, Unreachable

OWN_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
RETRIES = 4  # made by the client, since the budget would not see an SDK's own
TIMEOUT_SECONDS = 300.0
LONGEST_WAIT_SECONDS = 60.0
# After these a gateway has given up on a model that may have gone on working.
MAYBE_BILLED = {408, 502, 504, 520, 524}


def client_options(sdk: Any, endpoint: Endpoint) -> dict[str, Any]:
    variable = endpoint.key_variable
    if not endpoint.key and endpoint.official:
        raise InputError(f"No API key is set. Run `export {variable}=…`, or leave out --llm.")
    if not (endpoint.key.isascii() and endpoint.key.isprintable()):
        raise InputError(f"{variable} holds a character that no key has. Set it again.")
    key = endpoint.key or "no-key-needed"  # a local server needs none, but the SDKs insist
    headers = {}
    if endpoint.by_option and not endpoint.official:
        # The SDKs add these from the environment, where they were set for another server.
        for name in ("OpenAI-Organization", "OpenAI-Project", *_custom_headers(endpoint)):
            headers[name] = f"Bearer {key}" if name.lower() == "authorization" else sdk.Omit()
    return {
        "api_key": key,
        "base_url": endpoint.url or OWN_URLS[endpoint.provider],
        "default_headers": headers,
        "max_retries": 0,
        "timeout": TIMEOUT_SECONDS,
    }


@contextmanager
def translated(sdk: Any, client: Any, endpoint: Endpoint) -> Iterator[None]:
    """Sort an SDK's errors into those that end the run and those that lose one attempt."""
    import httpx2

    try:
        yield
    except (sdk.AuthenticationError, sdk.PermissionDeniedError) as error:
        # The server's own words are left out, since they may quote the key.
        raise LLMError(
            f"The server refused the API key (HTTP {error.status_code}). Check "
            f"{endpoint.key_variable}, and that it may use {endpoint.model}."
        ) from None
    except sdk.NotFoundError:
        raise LLMError(
            f"The server has no model {endpoint.model!r}: it may be misspelt or retired. Name a "
            "current one with --llm, and check --base-url if you gave it."
        ) from None
    except sdk.APIConnectionError as error:
        unsent = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
        if isinstance(error.__cause__, unsent):
            raise Unreachable(f"{client.base_url.host} could not be reached", wait=0) from None
        what = "timed out" if isinstance(error, sdk.APITimeoutError) else "lost its connection"
        raise CallFailed(f"the call {what}", billed=True, wait=0) from None
    except sdk.APIStatusError as error:
        status, said = error.status_code, str(error)
        for secret in _secrets(endpoint):
            said = said.replace(secret, "[key]")
        passing = status in (408, 409, 429) or status >= 500
        raise CallFailed(
            f"the server answered: {first_line(Exception(said))}",
            billed=status in MAYBE_BILLED,
            wait=_retry_after(error.response.headers) if passing else None,
        ) from None
    except sdk.APIError, AttributeError, LookupError, TypeError, ValueError:
        # The SDKs do not validate what they are sent.
        raise CallFailed("the server's answer was not in the form of its API", True) from None


def _retry_after(headers: Any) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return min(LONGEST_WAIT_SECONDS, float(headers[name]) * unit)
    return 0


def _custom_headers(endpoint: Endpoint) -> dict[str, str]:
    lines = os.environ.get(f"{endpoint.provider.upper()}_CUSTOM_HEADERS", "").split("\n")
    pairs = (line.split(":", 1) for line in lines if ":" in line)
    return {name.strip(): value.strip() for name, value in pairs}


def _secrets(endpoint: Endpoint) -> list[str]:
    url = urlsplit(endpoint.url or "")
    headers = [value.rpartition(" ")[2] for value in _custom_headers(endpoint).values()]
    in_url = [url.password or url.username, *(value for _, value in parse_qsl(url.query))]
    return [secret for secret in (endpoint.key, *headers, *in_url) if secret and len(secret) > 3]
