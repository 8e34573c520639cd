"""Descriptions and links from Neuronpedia, for the SAEs that it hosts. Only ids are sent."""

import os
from collections.abc import Sequence

from interp_probe.errors import first_line
from interp_probe.results.latents import Hosted
from interp_probe.support.storage import remember

DEFAULT_URL = "https://www.neuronpedia.org"


def look_up(source: str, latents: Sequence[int]) -> list[Hosted]:
    """`source` is the SAE's "model/source" id. A failed look-up is recorded, not fatal."""
    import httpx2

    base = os.environ.get("NEURONPEDIA_URL", DEFAULT_URL).rstrip("/")
    model, layer = source.split("/", 1)

    def fetch() -> dict[str, list[str]]:
        wanted = [
            {"modelId": model, "layer": layer, "index": i, "maxActsToReturn": 1} for i in latents
        ]
        response = httpx2.post(
            f"{base}/api/features", json=wanted, follow_redirects=True, timeout=60
        )
        # It drops the latents that it lacks, so the rest are joined by index.
        return {
            str(feature["index"]): [
                str(e["description"]) for e in feature.get("explanations") or []
            ]
            for feature in response.raise_for_status().json()
        }

    found, failure = {}, None
    try:
        found = remember("neuronpedia", (base, source, list(latents)), fetch)
    except (httpx2.HTTPError, ValueError, LookupError, TypeError) as error:
        failure = first_line(error)
    return [
        Hosted(url=f"{base}/{source}/{i}", descriptions=found.get(str(i), []), failure=failure)
        for i in latents
    ]
