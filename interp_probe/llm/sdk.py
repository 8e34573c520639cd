"""What the two SDKs share: their keys, their retries and the meaning of their errors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from interp_probe.errors import InputError, first_line
from interp_probe.llm.messages import CallFailed, LLMError

RETRIES = 4
TIMEOUT_SECONDS = 300.0


def client_options(variable: str, base_url: str | None) -> dict[str, Any]:
    key = os.environ.get(variable, "").strip()
    if not key and not base_url:
        raise InputError(f"No API key is set. Run `export {variable}=…`, or leave out --llm.")
    # A local server needs no key, but the SDKs insist on one.
    key = key or "no-key-needed"
    return {
        "api_key": key,
        "base_url": base_url,
        "max_retries": RETRIES,
        "timeout": TIMEOUT_SECONDS,
    }


@contextmanager
def translated(sdk: Any, client: Any, model: str, variable: str) -> Iterator[None]:
    """Sort an SDK's errors into those that end the run and those that lose one call."""
    try:
        yield
    except (sdk.AuthenticationError, sdk.PermissionDeniedError) as error:
        # The server's own words are left out, since they may quote the key.
        raise LLMError(
            f"The server refused the API key (HTTP {error.status_code}). Check {variable}, and "
            f"that it may use {model}."
        ) from None
    except sdk.NotFoundError:
        raise LLMError(
            f"The server has no model {model!r}: it may be misspelt or retired. Name a current "
            "one with --llm, and check --base-url if you gave it."
        ) from None
    except sdk.APITimeoutError:
        raise CallFailed("the call timed out") from None
    except sdk.APIConnectionError:
        raise LLMError(
            f"{client.base_url.host} could not be reached. Check the network and --base-url. "
            "The replies so far are kept."
        ) from None
    except sdk.APIError as error:
        said = str(error).replace(client.api_key, "[key]")
        raise CallFailed(f"the server answered: {first_line(Exception(said))}") from None
    except (AttributeError, LookupError, TypeError, ValueError):  # the SDKs do not validate
        raise CallFailed("the server's answer was not in the form of its API") from None
