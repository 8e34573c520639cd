"""Loads an SAE through SAELens, and encodes activations into sparse latents."""

import hashlib
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from sae_lens import SAE
from sae_lens.loading import pretrained_sae_loaders as loaders
from sae_lens.loading.pretrained_saes_directory import get_pretrained_saes_directory
from scipy import sparse

from interp_probe.errors import InputError, first_line, suggest
from interp_probe.model.devices import choose_device
from interp_probe.model.kernels import FastKernels
from interp_probe.model.sae_source import SaeFacts
from interp_probe.support.storage import digest

# Dense latents exist only for this many values at a time: 16 rows of a million-wide SAE.
CHUNK_VALUES = 2**24
CHUNK_ROWS = 512


class Sae:
    def __init__(self, module: Any, files: str | None = None):
        """`files` is a digest of what a release's loader read."""
        config = module.cfg
        architecture = config.architecture()
        if "transcoder" in architecture or architecture == "temporal":
            raise InputError(
                f"A {architecture} does not describe one token's activation on its own, so it "
                "cannot be probed here. Choose an SAE of another architecture."
            )
        if config.normalize_activations in ("expected_average_only_in", "covariance_whitening"):
            raise InputError(
                f"This SAE still needs {config.normalize_activations!r} scaling, which its folder "
                "does not hold. Load it as RELEASE:ID, or fold the scaling in and save it again."
            )
        module.turn_off_forward_pass_hook_z_reshaping()  # our activations are already flat
        self.module = module.eval().requires_grad_(False)
        self.d_in: int = config.d_in
        self._files = files

    @cached_property
    def facts(self) -> SaeFacts:
        config, metadata = self.module.cfg, self.module.cfg.metadata
        shape = {k: v for k, v in config.to_dict().items() if k not in ("metadata", "device")}
        fingerprint = hashlib.sha256()
        for _, tensor in sorted(self.module.state_dict().items()):
            fingerprint.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
        return SaeFacts(
            model=metadata.model_name,
            hook=metadata.hook_name,
            prepend_bos=metadata.prepend_bos is not False,
            centred=bool(
                (metadata.model_from_pretrained_kwargs or {}).get("center_writing_weights")
            ),
            width=config.d_sae,
            neuronpedia_id=metadata.neuronpedia_id,
            fingerprint=self._files or fingerprint.hexdigest()[:24],
            architecture=digest(repr(shape)),
            as_loaded=fingerprint.hexdigest()[:24],
        )

    def to(self, device: str) -> Sae:
        self.module.to(choose_device(device))
        return self

    @torch.no_grad()
    def encode(self, activations: np.ndarray) -> sparse.csr_array:
        """[rows, d_in] to sparse [rows, width]."""
        width = self.module.cfg.d_sae
        blocks = [sparse.csr_array((0, width), dtype=np.float32)]
        for chunk in self._chunks(activations):
            with FastKernels():
                dense = self.module.encode(chunk)
            rows, ids = dense.nonzero(as_tuple=True)
            values = dense[rows, ids].float().cpu().numpy()
            starts = np.searchsorted(rows.cpu().numpy(), np.arange(len(chunk) + 1))
            arrays = (values, ids.cpu().numpy().astype(np.int32), starts.astype(np.int32))
            blocks.append(sparse.csr_array(arrays, shape=(len(chunk), width)))
        return sparse.vstack(blocks, format="csr")

    @torch.no_grad()
    def variance_explained(self, activations: np.ndarray) -> float:
        mean = torch.from_numpy(activations.mean(axis=0)).to(self.module.device)
        error = spread = 0.0
        for chunk in self._chunks(activations):
            error += float((self.module.decode(self.module.encode(chunk)) - chunk).square().sum())
            spread += float((chunk - mean).square().sum())
        return 1 - error / max(spread, 1e-12)

    def directions(self, latents: list[int]) -> np.ndarray:
        """What each latent writes to the activation."""
        return np.asarray(self.module.W_dec[latents].float().cpu())

    def _chunks(self, activations: np.ndarray) -> Iterator[torch.Tensor]:
        size = min(max(CHUNK_VALUES // self.module.cfg.d_sae, 1), CHUNK_ROWS)
        for start in range(0, len(activations), size):
            yield torch.from_numpy(activations[start : start + size]).to(self.module.device)


def load(source: Path | str) -> Sae:
    """On the CPU, since some loaders do arithmetic on the weights and devices round differently."""
    with _reading(source):
        return Sae(_folder(source)) if isinstance(source, Path) else _release(source)


def release_model(name: str) -> str | None:
    """The model of RELEASE:ID, found without fetching the SAE's weights."""
    release, sae_id = name.split(":", 1)
    directory = get_pretrained_saes_directory()
    if release not in directory:
        if "/" not in release:
            raise InputError(f"SAELens has no release {release!r}.{suggest(release, directory)}")
        with _reading(name):
            config = loaders.load_sae_config_from_huggingface(release, sae_id)
        model: str | None = config.get("metadata", {}).get("model_name")
        return model
    own = directory[release]
    if sae_id not in own.saes_map:
        near = suggest(sae_id, own.saes_map)
        raise InputError(f"The release {release} has no SAE {sae_id!r}.{near}")
    # Where two releases list the same files, one may have left a suffix such as "-it" off.
    twins = [other for other in directory.values() if other.repo_id == own.repo_id]
    return str(max((t.model for t in twins if t.model.startswith(own.model)), key=len))


@contextmanager
def _reading(source: Path | str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # its advice is for TransformerLens users
            yield
    except InputError:
        raise
    except Exception as error:  # each of SAELens's many loaders fails in its own way
        raise InputError(
            f"The SAE {source} could not be loaded: {first_line(error)}\n"
            "Check its name or files and, for a release, the network."
        ) from error


def _release(name: str) -> Sae:
    """Known by its files: norms and exponentials of its weights differ even between CPUs."""
    model, download, hashes = release_model(name), loaders.hf_hub_download, {}

    def hashed(*args: Any, **kwargs: Any) -> Any:
        path = download(*args, **kwargs)
        if path not in hashes:
            with Path(path).open("rb") as file:
                hashes[path] = hashlib.file_digest(file, "sha256").hexdigest()
        return path

    with patch.object(loaders, "hf_hub_download", hashed):  # SAELens does not say what it read
        module = SAE.from_pretrained(*name.split(":", 1), device="cpu", dtype="float32")
    module.cfg.metadata.model_name = model  # some loaders drop its owner, or name its base model
    return Sae(module, digest(sorted(hashes.values())) if hashes else None)


def _folder(folder: Path) -> Any:
    if not (folder / "cfg.json").exists():
        inner = [str(path.parent) for path in sorted(folder.glob("*/cfg.json"))[:3]]
        remedy = f"Did you mean {' or '.join(inner)}?" if inner else "Give --sae an SAE's folder."
        raise InputError(f"{folder} has no cfg.json. {remedy}")
    if not (folder / "sae.safetensors").exists():
        return SAE.load_from_disk(folder, device="cpu", dtype="float32")
    # sparsify names a folder after the module whose output it read. SAELens guesses a hook from
    # that name, wrongly for some models and not at all for others, so it is given a plain one.
    with tempfile.TemporaryDirectory() as scratch:
        alias = Path(scratch, "layers.0")
        alias.symlink_to(folder, target_is_directory=True)
        if (folder.parent / "config.json").exists():
            shutil.copy(folder.parent / "config.json", scratch)
        module = SAE.load_from_disk(alias, "cpu", "float32", converter=loaders.sparsify_disk_loader)
    is_module = re.fullmatch(r"[\w.]+\.\d+(\.[\w.]+)?|embed_\w+|wte", folder.name)
    module.cfg.metadata.hook_name = folder.name if is_module else None
    return module
