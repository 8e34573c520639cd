"""From a command's settings to the extractors that they name."""

from typing import Any

from interp_probe.config import PRESETS, SaeSettings
from interp_probe.errors import InputError, suggest
from interp_probe.model import hub
from interp_probe.model.extractor import Extractor, share_model
from interp_probe.model.sae_source import STARTER_MODEL


def open_extractors(settings: SaeSettings, role: str | None = None) -> list[Extractor]:
    """One extractor for each SAE that the settings name, or one with no SAE."""
    saes: list[str | None] = list(settings.sae)
    if settings.preset:
        if settings.preset not in PRESETS:
            near = suggest(settings.preset, PRESETS) or f" Choose from {', '.join(PRESETS)}."
            raise InputError(f"There is no preset {settings.preset!r}.{near}")
        saes = [*PRESETS[settings.preset], *saes]
    if not saes:
        repository = hub.full_name(settings.model or "gpt2").partition("@")[0]
        saes = ["starter" if repository == STARTER_MODEL else None]
    hardware = (settings.devices, settings.dtype, settings.token_cap)
    more: dict[str, Any] = {"revision": settings.revision, "adapter": settings.adapter}
    more["role"] = getattr(settings, "role", role)
    extractors = [Extractor(settings.model, settings.hook, s, *hardware, **more) for s in saes]
    share_model(extractors)
    return extractors


def open_extractor(settings: SaeSettings, role: str | None = None) -> Extractor:
    first, *others = open_extractors(settings, role)
    if others:
        raise InputError("This command reads one SAE. Give one --sae or --preset.")
    return first
