"""Where an SAE is, and what it expects to read, known without loading it twice."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from interp_probe.errors import InputError, InterpProbeError
from interp_probe.progress import track
from interp_probe.storage import folder_stamp, forget, remember

if TYPE_CHECKING:
    from interp_probe.activations.sae import Sae

STARTER = Path(__file__).parents[1] / "starter_sae"
STARTER_MODEL = "openai-community/gpt2"


@dataclass(frozen=True)
class SaeFacts:
    model: str | None
    hook: str | None
    prepend_bos: bool
    centred: bool  # trained on a residual stream with each token's mean taken away
    width: int
    neuronpedia_id: str | None
    fingerprint: str  # of the weights
    architecture: str  # a digest of the other settings that affect a latent


class SaeSource:
    """`name` is "starter", a SAELens or sparsify folder, or RELEASE:ID."""

    def __init__(self, name: str, device: str = "auto"):
        path = STARTER if name == "starter" else Path(name).expanduser()
        self.folder = path.resolve() if path.is_dir() else None
        if self.folder is None and ":" not in name:
            raise InputError(
                f"There is no SAE folder {name!r}. --sae takes a SAELens or sparsify folder, or "
                "RELEASE:ID, as in gpt2-small-res-jb:blocks.8.hook_resid_pre."
            )
        self.name = str(self.folder) if self.folder and name != "starter" else name
        self.device = device

    @cached_property
    def facts(self) -> SaeFacts:
        return SaeFacts(**remember("sae", self._stamp, lambda: asdict(self._loaded.facts)))

    @cached_property
    def sae(self) -> "Sae":
        if self.folder is None and self._loaded.facts != self.facts:
            forget("sae", self._stamp)
            raise InterpProbeError(f"{self.name} has changed on the hub. Run the command again.")
        return self._loaded

    @cached_property
    def _loaded(self) -> "Sae":
        with track("Loading the SAE"):
            from interp_probe.activations.sae import load

            return load(self.folder or self.name, self.device)

    @property
    def _stamp(self) -> str:
        return folder_stamp(self.folder) if self.folder else self.name
