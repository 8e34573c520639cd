"""Models and saved probes, as objects. They make no folder, and print nothing unless asked."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, TypedDict, get_args

from interp_probe.api.commands import parse_settings
from interp_probe.api.runs import Run
from interp_probe.config import HardwareSettings, LibrarySettings, Pool
from interp_probe.errors import InputError
from interp_probe.support.progress import hidden

if TYPE_CHECKING:
    import numpy as np
    from scipy import sparse

    from interp_probe.analyses.trained import TrainedProbe

Folder = str | os.PathLike[str]


class Token(TypedDict):
    token: str
    start: int  # in characters
    end: int
    latents: dict[int, float]  # those that fire, strongest first


class Match(TypedDict):
    id: int
    activation: float  # on the query, less that on ordinary text


class Model:
    """A language model at one hook, with its SAE if it has one.

    It is loaded when it is first needed, and its activations are cached on disk.

    Args:
        model: A Hugging Face id or a folder. The default is the SAE's own model, or GPT-2.
        sae: A folder, or RELEASE:ID. The default for GPT-2 is the starter SAE.
        hook: A TransformerLens hook or a module path. The default is the SAE's own, or the
            residual stream two thirds of the way up.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        dtype: "auto", "float32", "bfloat16" or "float16".
        revision: The model's branch, tag or commit on the hub.
        adapter: A PEFT adapter's id or folder. Given as `model`, it brings its own base model.
        device_map: Spread the model over several GPUs: "auto", or as in "cuda:0,cuda:1".
        max_tokens: Read only so many of a text's last tokens. By default it is read whole.
        role: Pool only this role of each chat, or the "first" or "second" of each pair.
        progress: Show progress on standard error.

    Example:
        model = interp_probe.Model()
        X = model.activations(["A fine film.", "A dull one."], pool="mean")  # [2, 768]
    """

    def __init__(
        self,
        model: Folder | None = None,
        sae: Folder | None = None,
        hook: str | None = None,
        device: str = "auto",
        dtype: str = "auto",
        *,
        revision: str | None = None,
        adapter: Folder | None = None,
        device_map: str | None = None,
        max_tokens: int | None = None,
        role: str | None = None,
        progress: bool = False,
    ):
        from interp_probe.model.opening import open_extractor

        options = {"model": model, "sae": sae, "hook": hook, "max_tokens": max_tokens}
        options |= {"revision": revision, "adapter": adapter}
        hardware = {"device": device, "dtype": dtype, "device_map": device_map}
        settings = parse_settings(LibrarySettings, options | hardware)
        self._progress, self._role = progress, role
        with self._quiet():
            self._extractor = open_extractor(settings, role)

    @property
    def hook(self) -> str:
        """Where the activations are read."""
        return self._extractor.hook

    def activations(self, texts: Iterable[Any], pool: Pool = "mean") -> "np.ndarray":
        """The activations of each text, pooled over its tokens.

        Args:
            texts: Texts, (first, second) pairs, or chats as lists of {"role", "content"}.
            pool: "mean", "max", "last", or "cls" for an encoder.

        Returns:
            A float32 array of shape [texts, width].

        Example:
            model.activations(texts, pool="last")
        """
        with self._quiet():
            return self._extractor.dense(self._examples(texts, pool), pool)

    def latents(self, texts: Iterable[Any], pool: Pool = "max") -> "sparse.csr_array":
        """The SAE's latents for each text, pooled over its tokens.

        Args:
            texts: As for `activations`.
            pool: As for `activations`.

        Returns:
            A SciPy sparse array of shape [texts, latents].

        Example:
            model.latents(texts)[:, [1716]].toarray()
        """
        with self._quiet():
            return self._extractor.latents(self._examples(texts, pool), pool)

    def tokens(self, text: Any) -> list[Token]:
        """Each token of one text, with the latents that fire on it.

        Args:
            text: A text, a pair or a chat. The places of a pair's or a chat's tokens are those
                in the string that the model reads, template included.

        Returns:
            A dict for each token: `token`, `start`, `end`, and `latents` as {id: activation}.

        Example:
            model.tokens("We sat in the living room")[-1]["latents"]
        """
        with self._quiet():
            examples = self._examples([text])
            ((offsets, codes),) = self._extractor.codes(examples)
            (read,) = self._extractor.runner.rendered(examples)
        found = []
        for row, (start, end) in enumerate(offsets.tolist()):
            own = slice(*codes.indptr[row : row + 2])
            firing = zip(codes.indices[own].tolist(), codes.data[own].tolist(), strict=True)
            latents = dict(sorted(firing, key=lambda pair: -pair[1]))
            found.append(Token(token=read[start:end], start=start, end=end, latents=latents))
        return found

    def search(self, query: str, k: int = 10) -> list[Match]:
        """The latents that respond most to a word or a phrase, and not to ordinary text.

        Args:
            query: A word, or a concept in a few words.
            k: The most latents to return.

        Returns:
            A dict for each latent, best first: its `id`, and its `activation` on the query.

        Example:
            interp_probe.explain(latent=[match["id"] for match in model.search("dogs", k=3)])
        """
        from interp_probe.latents.lookup import look_up

        if not isinstance(query, str) or not query.strip():
            raise InputError("Give a word or a phrase to search for.")
        with self._quiet():
            return [
                Match(id=i, activation=a) for i, a in look_up(self._extractor, query.strip(), k)
            ]

    def _examples(self, texts: Iterable[Any], pool: str = "mean") -> list[str]:
        from interp_probe.data.columns import need_role
        from interp_probe.data.files import load_inputs
        from interp_probe.data.objects import as_rows, is_chat

        if pool not in get_args(Pool):
            raise InputError(f"There is no pooling {pool!r}. Choose from {get_args(Pool)}.")
        rows = as_rows(texts)
        rows = rows if hasattr(rows, "columns") else list(rows)
        pairs = (
            isinstance(rows, list)
            and rows
            and isinstance(rows[0], tuple | list)
            and not is_chat(rows[0])
        )
        examples = load_inputs(rows, ["first", "second"] if pairs else []).examples
        if self._role:
            need_role(examples, self._role, "the data")
        return examples

    def _quiet(self) -> AbstractContextManager[None]:
        return nullcontext() if self._progress else hidden()

    def __repr__(self) -> str:
        source = self._extractor.source
        return (
            f"Model({self._extractor.checkpoint.name!r}, {source and source.name!r}, {self.hook!r})"
        )


def load(
    run_dir: Folder | Run,
    *,
    model: Folder | None = None,
    adapter: Folder | None = None,
    sae: Folder | None = None,
    device: str = "auto",
    dtype: str = "auto",
    device_map: str | None = None,
    progress: bool = False,
) -> "TrainedProbe":
    """The probe that a `probe` or `prune` run chose, in memory.

    Args:
        run_dir: The run's folder, or the run itself.
        model: Where the model is, if it has moved.
        adapter: Where its adapter is, if it has moved.
        sae: Where the SAE is, if it has moved.
        device: Where the model runs.
        dtype: Its precision. The default is the one that the probe was fitted with.
        device_map: As for `Model`.
        progress: Show progress on standard error.

    Returns:
        A probe with `predict`, `predict_proba`, `threshold` and `direction`.

    Example:
        interp_probe.load("runs/reviews").predict_proba(["A joy."])  # [1, 2]
    """
    from interp_probe.analyses.trained import TrainedProbe

    hardware = {"device": device, "dtype": dtype, "device_map": device_map}
    device = parse_settings(HardwareSettings, hardware).devices
    if isinstance(run_dir, Run) and run_dir._unsaved:
        return run_dir._unsaved
    if (folder := run_dir.run_dir if isinstance(run_dir, Run) else run_dir) is None:
        raise InputError(
            "This run has no folder or no probe. Give `load` the run itself, or give `probe` a "
            "folder as `out`; and name a method, since your own estimators are not kept."
        )
    places = {"model": model, "adapter": adapter, "sae": sae}
    moved = {name: str(place) for name, place in places.items() if place}
    return TrainedProbe.open(folder, **moved, device=device, dtype=dtype, progress=progress)
