"""Which exact model a name means, found without loading it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from interp_probe.errors import InputError, first_line
from interp_probe.support.storage import digest, folder_stamp, remember

# SAE metadata often uses TransformerLens's short names.
ALIASES = {
    "gpt2": "openai-community/gpt2",
    "gpt2-small": "openai-community/gpt2",
    "mistral-7b": "mistralai/Mistral-7B-v0.1",
}
OWNERS = {"pythia-": "EleutherAI", "gemma-": "google", "qwen": "Qwen", "gpt2-": "openai-community"}
ADAPTER_CONFIG = "adapter_config.json"
CONFIGS = ("config.json", ADAPTER_CONFIG)
MAIN_FILES = {"AutoConfig": "config.json", "AutoTokenizer": "tokenizer.json"}


@dataclass(frozen=True)
class Checkpoint:
    name: str  # a hub id, perhaps as ID@REVISION, or an absolute path
    revision: str | None  # the hub commit
    stamp: str  # differs whenever the weights may
    folder: Path
    adapter: Checkpoint | None = None  # a PEFT adapter on top of it

    @property
    def repository(self) -> str:
        return self.name.partition("@")[0] if self.revision else self.name

    @property
    def adapter_name(self) -> str | None:
        return self.adapter.name if self.adapter else None

    def __str__(self) -> str:
        return f"{self.name} with the adapter {self.adapter}" if self.adapter else self.name

    @property
    def default_hook(self) -> str:
        """Two thirds of the way up, where probes tend to do best."""
        return f"blocks.{max(round(self.depth * 2 / 3) - 1, 0)}.hook_resid_post"

    @property
    def config(self) -> dict[str, Any]:
        """The text model's config.json, read without importing transformers."""
        config = json.loads((self.folder / "config.json").read_bytes())
        return dict(config.get("text_config", config))

    @property
    def depth(self) -> int:
        def count() -> int:
            import transformers

            return int(self.load(transformers.AutoConfig).get_text_config().num_hidden_layers)

        return remember("depth", self.stamp, count)

    def load(self, loader: Any, **options: Any) -> Any:
        """Call a transformers class's `from_pretrained`."""
        # Given a name, transformers goes to the hub even when every file is on disk.
        on_disk = (self.folder / MAIN_FILES.get(loader.__name__, "model.safetensors")).exists()
        source = str(self.folder) if on_disk else self.repository
        with quiet_transformers():
            try:
                return loader.from_pretrained(source, revision=self.revision or "main", **options)
            except Exception as error:  # the transport's errors, and each file format's, come too
                raise _unavailable(self.name, error) from error


def full_name(name: str) -> str:
    if Path(name).expanduser().is_dir():
        return str(Path(name).expanduser().resolve())
    name, at, revision = name.partition("@")
    owner = next((owner for start, owner in OWNERS.items() if name.startswith(start)), None)
    full = ALIASES.get(name) or (f"{owner}/{name}" if owner and "/" not in name else name)
    return full + at + revision


def locate(name: str, revision: str | None = None, adapter: str | None = None) -> Checkpoint:
    """`name` may be an adapter's, which stands for the model that it names, with it on top."""
    own = _find(name, revision)
    if adapter:
        return _adapted(own, _find(adapter, None))
    if not _is_adapter(own):
        return own
    base = json.loads((own.folder / ADAPTER_CONFIG).read_bytes()).get("base_model_name_or_path")
    if not base or (Path(base).is_absolute() and not Path(base).is_dir()):
        raise InputError(
            f"{own} is an adapter whose base model ({base or 'unnamed'}) is not here. Give "
            "that model as --model, and this as --adapter."
        )
    return _adapted(_find(base, None), own)


def _adapted(base: Checkpoint, adapter: Checkpoint) -> Checkpoint:
    if _is_adapter(base) or not _is_adapter(adapter):
        raise InputError(
            f"{base} must be a whole model, and {adapter} a PEFT adapter, with an "
            f"{ADAPTER_CONFIG}. Check --model and --adapter."
        )
    return replace(base, stamp=f"{base.stamp}+{adapter.stamp}", adapter=adapter)


def _is_adapter(checkpoint: Checkpoint) -> bool:
    return (checkpoint.folder / ADAPTER_CONFIG).exists()


def _find(name: str, revision: str | None) -> Checkpoint:
    name = full_name(name)
    if Path(name).is_dir():
        if revision:
            raise InputError(f"{name} is a folder, which has no revisions. Leave out --revision.")
        if not any(Path(name, file).exists() for file in CONFIGS):
            raise InputError(f"{name} has no config.json. Give --model a transformers folder.")
        return Checkpoint(name, None, f"{name}@{files_stamp(Path(name))}", Path(name))
    repository, _, named = name.partition("@")
    revision = revision or named or None
    folder = _snapshot(repository, revision)
    name = f"{repository}@{revision}" if revision else repository
    return Checkpoint(name, folder.name, f"{repository}@{folder.name}", folder)


def files_stamp(folder: Path) -> str:
    """Copying and unpacking can carry a file's old mtime over, but never its ctime."""
    changed = sorted(path.stat().st_ctime_ns for path in folder.iterdir() if path.is_file())
    return digest(folder_stamp(folder), changed)


def check_access(name: str) -> None:
    """Stop at a model that is missing or gated, before anything large is fetched for it."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import GatedRepoError

    checkpoint = locate(name)
    has_weights = any(
        path.suffix in (".safetensors", ".bin") for path in checkpoint.folder.iterdir()
    )
    if checkpoint.revision and not has_weights:
        try:  # the config may be on disk, or public, while the weights are neither
            get_hf_file_metadata(hf_hub_url(checkpoint.repository, "model.safetensors"))
        except Exception as error:  # the file may have another name; loading will tell
            if isinstance(error, GatedRepoError):
                raise _unavailable(checkpoint.name, error) from error


def is_on_disk(name: str) -> bool:
    from huggingface_hub import try_to_load_from_cache

    name = full_name(name)
    with suppress(ValueError):  # not a hub id: a folder, perhaps on another machine
        return Path(name).is_dir() or isinstance(try_to_load_from_cache(name, "config.json"), str)
    return False


@cache
def _snapshot(name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        # A copy on disk wins, so that results do not move and no network is needed.
        for file in CONFIGS:
            if isinstance(path := try_to_load_from_cache(name, file, revision=revision), str):
                return Path(path).parent
        try:
            return Path(hf_hub_download(name, "config.json", revision=revision)).parent
        except RemoteEntryNotFoundError as absent:
            with suppress(RemoteEntryNotFoundError):
                return Path(hf_hub_download(name, ADAPTER_CONFIG, revision=revision)).parent
            raise absent
    except Exception as error:  # the hub client passes on its transport's errors too
        raise _unavailable(f"{name}@{revision}" if revision else name, error) from error


def _unavailable(name: str, error: BaseException) -> InputError:
    from huggingface_hub.errors import (
        GatedRepoError,
        RepositoryNotFoundError,
        RevisionNotFoundError,
    )

    hubs = error.__cause__ if type(error) is OSError else error  # transformers wraps the hub's
    if isinstance(hubs, GatedRepoError):
        return InputError(
            f"The model {name!r} is gated. Accept its licence at "
            f"https://huggingface.co/{name.partition('@')[0]}, then run `hf auth login`."
        )
    if isinstance(hubs, RevisionNotFoundError):
        return InputError(
            f"The model {name!r} has no such revision. Give --revision one of its branches, tags "
            "or commits."
        )
    if isinstance(hubs, RepositoryNotFoundError):
        return InputError(
            f"There is no folder or public model {name!r}. Check the spelling; for a private "
            "model, run `hf auth login`."
        )
    return InputError(
        f"The model {name!r} could not be loaded: {first_line(error)}\n"
        "Give a Hugging Face id or a folder, and check the network."
    )


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide loading bars and reports of unused heads, then restore the caller's settings."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
