"""Where an SAE is, and what it expects to read, known without loading it twice."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from interp_probe.errors import InputError, InterpProbeError
from interp_probe.model import hub
from interp_probe.model.store import LAYOUT
from interp_probe.support.progress import track
from interp_probe.support.storage import cache_dir, forget, remember

if TYPE_CHECKING:
    from interp_probe.model.sae import Sae

STARTER = Path(__file__).parents[1] / "starter_sae"
STARTER_MODEL = "openai-community/gpt2"

# An SAE can take 30 GB, so sources that are alive together share it.
_in_memory: WeakValueDictionary[object, Sae] = WeakValueDictionary()


@dataclass(frozen=True)
class SaeFacts:
    model: str | None
    hook: str | None
    prepend_bos: bool
    centred: bool  # trained on a residual stream with each token's mean taken away
    width: int
    neuronpedia_id: str | None
    fingerprint: str  # of a folder's weights, or a release's files
    architecture: str  # a digest of the other settings that affect a latent
    # Of the weights in memory, which a release shares with a folder that it was saved to.
    as_loaded: str = field(compare=False, repr=False)


class SaeSource:
    """`name` is "starter", a SAELens or sparsify folder, or RELEASE:ID."""

    def __init__(self, name: str, device: str = "auto", model: str | None = None):
        """`model` is the one that it will read, if not its own."""
        path = STARTER if name == "starter" else Path(name).expanduser()
        self.folder = path.resolve() if path.is_dir() else None
        if self.folder is None and ":" not in name:
            raise InputError(
                f"There is no SAE folder {name!r}. --sae takes a SAELens or sparsify folder, or "
                "RELEASE:ID, as in gpt2-small-res-jb:blocks.8.hook_resid_pre."
            )
        self.name = str(self.folder) if self.folder and name != "starter" else name
        self.device = device
        self._model = model

    @cached_property
    def facts(self) -> SaeFacts:
        return SaeFacts(**remember("sae", self._stamp, lambda: asdict(self._loaded.facts)))

    @cached_property
    def sae(self) -> Sae:
        if self.folder is None and self._loaded.facts != self.facts:
            forget("sae", self._stamp)
            raise InterpProbeError(f"{self.name} has changed on the hub. Run the command again.")
        return self._loaded.to(self.device)

    @cached_property
    def _loaded(self) -> Sae:
        key = (self._stamp, self.device, cache_dir())
        if loaded := _in_memory.get(key):
            return loaded
        with track("Loading the SAE"):
            from interp_probe.model.sae import load, release_model

            if self.folder is None and (model := self._model or release_model(self.name)):
                hub.check_access(model)
            loaded = _in_memory[key] = load(self.folder or self.name)
        return loaded

    @property
    def _stamp(self) -> tuple[int, str]:
        return LAYOUT, hub.files_stamp(self.folder) if self.folder else self.name
