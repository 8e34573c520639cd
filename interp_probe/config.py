"""Each command's settings. A field here is a keyword of the API and an option of the CLI."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

Pool = Literal["last", "mean", "max", "cls"]
Regime = Literal["standard", "scarcity", "imbalance", "noise", "shift"]

MOST_BYTES = 1_000_000_000  # of an input file
MOST_ROWS = 500_000
EVERY_GPU = "every GPU"
SEQUENCE_TOKENS = 256  # multi-token probes read this many, from the end
POOL_HELP = "How a text's tokens become one row. cls is for encoders."
CAP_HELP = "Read only a text's last N tokens [default: all of --data; otherwise {}]."
PRESETS: dict[str, list[str]] = {
    "starter": ["starter"],
    "gpt2-jb": ["gpt2-small-res-jb:blocks.8.hook_resid_pre"],
    "gemma-2-2b": ["gemma-scope-2b-pt-res-canonical:layer_12/width_16k/canonical"],
    "gemma-2-9b": ["gemma-scope-9b-pt-res-canonical:layer_20/width_131k/canonical"],
    "gemma-2-9b-quiver": [
        "gemma-scope-9b-pt-res:layer_20/width_16k/average_l0_408",
        "gemma-scope-9b-pt-res:layer_20/width_131k/average_l0_276",
        "gemma-scope-9b-pt-res:layer_20/width_1m/average_l0_193",
    ],
    "llama-3.1-8b": ["llama_scope_lxr_32x:l16r_32x"],
}


def _text(value: Any) -> Any:
    """Python callers give task numbers, labels and paths as they have them."""
    return str(value) if isinstance(value, int | float | os.PathLike) else value


def _items(value: Any) -> list[Any]:
    """One value or several, taken as they are."""
    single = isinstance(value, str | int | float | os.PathLike) or hasattr(value, "fit")
    single |= hasattr(value, "columns")  # a table
    return [value] if single else list(value)


def _commas(value: Any) -> list[Any]:
    """One value or several, each of which may itself be a list like "a,b"."""
    parts = [item.split(",") if isinstance(item, str) else [item] for item in _items(value)]
    items = (item.strip() if isinstance(item, str) else item for part in parts for item in part)
    return [item for item in dict.fromkeys(items) if item != ""]


Text = Annotated[str, BeforeValidator(_text)]
Several, Commas = BeforeValidator(_items), BeforeValidator(_commas)


def option(help: str, metavar: str | None = None, **rules: Any) -> Any:
    return Field(description=help, title=metavar, **rules)


Tasks = Annotated[Sequence[Text], Commas, option("Tasks by name or number, or `all`.", "A,B")]
Encoding = Annotated[str | None, option("For files that are not Unicode: cp1252, …", "NAME")]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class RunSettings(Settings):
    seed: Annotated[int, option("Seed of every random choice.", ge=0, lt=2**31)] = 42
    out: Annotated[Path | None, option("The run's folder [default: new, in outputs/].", "DIR")] = (
        None
    )


class FileSettings(Settings):
    data: Annotated[Any, option("Your own rows: CSV, TSV, JSON, Parquet or xlsx.", "FILE")] = None
    text_column: Annotated[
        Sequence[Text], Several, option("The column of texts or chats; twice for a pair.", "NAME")
    ] = ()
    encoding: Encoding = None
    slice_column: Annotated[
        Text | None, option("Report the figures for each value of this column.", "NAME")
    ] = None

    @field_validator("text_column")
    @classmethod
    def _one_or_a_pair(cls, names: Sequence[str]) -> Sequence[str]:
        names = list(dict.fromkeys(names))
        if len(names) > 2:
            raise ValueError("name one column, or the two of a pair")
        return names


class DataSettings(FileSettings):
    task: Annotated[Text | None, option("A benchmark task, by name or number.", "NAME")] = None
    label_column: Annotated[Text | None, option("The column of labels.", "NAME")] = None
    target: Annotated[
        Literal["class", "number"], option("Whether the labels are classes or numbers.")
    ] = "class"
    group_column: Annotated[
        Text | None, option("Rows that share its value stay on one side of every split.", "NAME")
    ] = None
    role: Annotated[
        Text | None, option("Pool only this role of a chat, or this column of a pair.", "NAME")
    ] = None
    positive: Annotated[Text | None, option("The class to detect.", "LABEL")] = None
    description: Annotated[str | None, option("What the positive class is, in a sentence.")] = None
    test: Annotated[Any, option("Test rows [default: a fifth of --data].", "FILE")] = None
    shifted: Annotated[
        Any, option("Labelled rows from another distribution, to test on.", "FILE")
    ] = None
    shift: Annotated[str | None, option("How the shifted rows differ, in a sentence.")] = None


class HardwareSettings(Settings):
    device: Annotated[str, option("auto, cpu, cuda, cuda:N or mps.")] = "auto"
    dtype: Annotated[
        Literal["auto", "float32", "bfloat16", "float16"],
        option("auto takes bfloat16 where it is fast and close to float32."),
    ] = "auto"
    device_map: Annotated[
        str | None, option("Spread the model over GPUs: auto, or as in cuda:0,cuda:1.", "DEVICES")
    ] = None

    @property
    def devices(self) -> str:
        """Where the probed model runs."""
        return EVERY_GPU if self.device_map == "auto" else self.device_map or self.device


class ModelSettings(HardwareSettings):
    model: Annotated[Text | None, option("A Hugging Face model id or folder.", "NAME")] = None
    revision: Annotated[Text | None, option("Its branch, tag or commit on the hub.", "NAME")] = None
    adapter: Annotated[Text | None, option("A PEFT adapter's id or folder.", "NAME")] = None
    hook: Annotated[str | None, option("A TransformerLens hook or a module path.", "NAME")] = None
    max_tokens: Annotated[int | None, option(CAP_HELP.format("1024"), "N", ge=4)] = None

    BENCHMARK_TOKENS: ClassVar[int] = 1024

    @property
    def token_cap(self) -> int | None:
        """None reads texts whole. The benchmark and the paper's protocol have always had a cap."""
        given = vars(self)
        whole = given.get("data") is not None and given.get("protocol") != "paper"
        return self.max_tokens or (None if whole else self.BENCHMARK_TOKENS)


class SaeSettings(ModelSettings):
    preset: Annotated[str | None, option(f"A model and SAE: {', '.join(PRESETS)}.", "NAME")] = None
    sae: Annotated[Sequence[Text], Several, option("A folder, or RELEASE:ID.", "SAE")] = ()
    pool: Annotated[Pool, option(POOL_HELP)] = "last"


class LibrarySettings(SaeSettings):
    @property
    def token_cap(self) -> int | None:
        return self.max_tokens


class FeatureSettings(SaeSettings):
    protocol: Annotated[
        Literal["strict", "paper"], option("paper repeats the authors' method, leaks included.")
    ] = "strict"


class MethodSettings(FeatureSettings):
    methods: Annotated[
        Sequence[Any],
        Commas,
        option(
            "The probes to compare. There are also mean_difference, attention and concat.",
            "A,B",
            min_length=1,
        ),
    ] = (
        "logistic",
        "stack",
        "pca",
        "knn",
        "xgboost",
        "mlp",
        "sae",
        "tfidf",
    )
    k: Annotated[
        Sequence[PositiveInt], Commas, option("Latents in each SAE probe.", "N,…", min_length=1)
    ] = (16, 128)
    ranking: Annotated[
        Literal["normalised", "raw"], option("Rank latents by relative or by raw mean difference.")
    ] = "normalised"
    binarise: Annotated[
        float | None, option("Read each latent as on (above this value) or off.", ge=0)
    ] = None


class LLMSettings(Settings):
    llm: Annotated[
        str | None,
        option("anthropic/MODEL, openai/MODEL or exchange/DIR; also INTERP_PROBE_LLM.", "LLM"),
    ] = Field(default_factory=lambda: os.environ.get("INTERP_PROBE_LLM") or None)
    base_url: Annotated[str | None, option("Another server for the LLM's API.", "URL")] = None
    max_cost: Annotated[float, option("Stop before spending more, in US dollars.", ge=0)] = 5.0
    prices: Annotated[Path | None, option("Prices to add to the built-in ones.", "FILE")] = None
    concurrency: Annotated[int, option("LLM calls in flight at once.", ge=1, le=256)] = 32
    batch_model: Annotated[str, option("The model named in exchange files.", "NAME")] = (
        "gpt-6.1-sol"
    )
    dry_run: Annotated[bool, option("Estimate calls, tokens and cost; send nothing.")] = False


class ReadingSettings(LLMSettings):
    corpus: Annotated[Any, option("Background texts [default: other tasks].", "FILE")] = None
    agent: Annotated[bool, option("Let the LLM test and revise its descriptions.")] = False
    neuronpedia: Annotated[bool, option("Fetch descriptions from Neuronpedia.")] = False


class TasksSettings(Settings):
    pass


class ProbeSettings(RunSettings, MethodSettings, DataSettings):
    activations: Annotated[
        Any,
        option(
            "Your own activations, a row for each of --data: .npy, .npz or safetensors.", "FILE"
        ),
    ] = None
    layers: Annotated[
        Sequence[NonNegativeInt | Literal["all"]],
        Commas,
        option("The blocks to choose among, or `all` [default: four of them].", "N,…"),
    ] = ()
    pool: Annotated[Pool | None, option(f"{POOL_HELP} [default: the best in validation]")] = None  # type: ignore[assignment]
    fpr: Annotated[
        float | None, option("Set the threshold for this false-positive rate.", "X", gt=0, lt=1)
    ] = None
    control: Annotated[
        Any,
        option("Negative texts to set the --fpr threshold on [default: held-out ones].", "FILE"),
    ] = None


class SweepSettings(RunSettings, MethodSettings):
    tasks: Tasks = ()
    regime: Annotated[
        Regime, option("What to vary: training size, class balance, label noise or shift.")
    ] = "standard"
    jobs: Annotated[PositiveInt | None, option("Local processes [default: every core].", "N")] = (
        None
    )
    scheduler: Annotated[str | None, option("Run on this Dask cluster.", "ADDRESS")] = None


class ExplainSettings(RunSettings, ReadingSettings, FeatureSettings, DataSettings):
    latent: Annotated[Sequence[NonNegativeInt], Commas, option("Latents by id.", "N,…")] = ()
    k: Annotated[PositiveInt, option("Without --latent: the task's top k.")] = 8
    dense: Annotated[bool, option("Also explain the dense probe's direction.")] = False


class SurveySettings(RunSettings, ReadingSettings, FeatureSettings):
    tasks: Tasks = ()
    k: Annotated[PositiveInt, option("Latents to try for each task.")] = 128


class PruneSettings(RunSettings, ReadingSettings, FeatureSettings, DataSettings):
    pool: Annotated[Pool, option(f"{POOL_HELP} [default: max; last for a plain --task]")] = "last"
    k: Annotated[
        int, option("Latents to start from [default: 64; 8 for a plain --task].", ge=1, le=512)
    ] = 8
    ranker: Annotated[
        Text | None, option("Who ranks: an LLM, `local`, or a file of ids [default: --llm].")
    ] = None
    ignore: Annotated[
        Sequence[Text], Several, option("A word, phrase or mark that the probe must not use.")
    ] = ()
    ignore_concept: Annotated[
        Sequence[Text], Several, option("A topic, source or style that it must not use.")
    ] = ()
    ignore_column: Annotated[
        Sequence[Text], Several, option("A column whose value it must not use.", "NAME")
    ] = ()
    augment: Annotated[
        Sequence[Text],
        Commas,
        option("Also train on rewrites: a language, `paraphrase` or `counterfactual`.", "A,B"),
    ] = ()
    keep: Annotated[Sequence[NonNegativeInt], Commas, option("Latents to keep.", "N,…")] = ()
    drop: Annotated[Sequence[NonNegativeInt], Commas, option("Latents to drop.", "N,…")] = ()
    translations: Annotated[Any, option("Your own translations.", "FILE")] = None
    language: Annotated[
        str | None, option("Test latents on rows in this language, or `paraphrase`.", "NAME")
    ] = None

    @model_validator(mode="before")
    @classmethod
    def _suit_the_data(cls, given: dict[str, Any]) -> dict[str, Any]:
        # The benchmark is built to be read at the last token. Other text is not, nor are rewrites.
        other = given.get("data") is not None or given.get("augment")
        return {"pool": "max", "k": 64} | given if other else given


class DiagnoseSettings(PruneSettings):
    dense: Annotated[bool, option("Diagnose the dense probe [default if there is no SAE].")] = False
    phrase: Annotated[
        str | None, option("The phrase to translate [default: the top latent's].")
    ] = None


class StudySettings(RunSettings, SaeSettings, DataSettings):
    """What is to be investigated, whoever leads."""

    prediction_column: Annotated[
        Text | None, option("Study the classifier whose labels or scores these are.", "NAME")
    ] = None
    classifier: Annotated[
        Text | None, option("Study this Hugging Face classifier, or a run's saved probe.", "NAME")
    ] = None
    dense: Annotated[bool, option("Study the dense probe [default if there is no SAE].")] = False
    pool: Annotated[Pool, option(POOL_HELP)] = "max"
    k: Annotated[int, option("Latents in the SAE probe.", ge=1, le=512)] = 64


class InvestigateSettings(LLMSettings, StudySettings):
    pass


class AuditSettings(RunSettings, ReadingSettings, SaeSettings, DataSettings):
    tasks: Tasks = ()
    corpus: Annotated[Any, option("More texts to describe latents from.", "FILE")] = None
    max_tokens: Annotated[int | None, option(CAP_HELP.format("128"), "N", ge=4)] = None
    BENCHMARK_TOKENS = 128
    pool: Annotated[Pool, option(POOL_HELP)] = "max"
    quick: Annotated[bool, option("Read with one small encoder, and no SAE.")] = False
    judges: Annotated[Sequence[str], Commas, option("LLMs that vote on suspect rows.", "A,B")] = ()
    reviewed: Annotated[
        Sequence[Any], Several, option("An earlier run's review.csv, with your answers.", "FILE")
    ] = ()
    cleaned: Annotated[bool, option("Also write a cleaned copy, cleaned.jsonl.")] = False
    self_check: Annotated[bool, option("Plant faults in a copy, and count those found.")] = True
    fail_on: Annotated[
        Literal["high", "medium", "low"] | None, option("Exit 1 on a finding this severe.")
    ] = None


class PredictSettings(RunSettings, HardwareSettings, FileSettings):
    run_dir: Annotated[Path, option("The folder of a `probe` or `prune` run.")]
    model: Annotated[Text | None, option("Where the model is, if it has moved.", "NAME")] = None
    adapter: Annotated[Text | None, option("Where its adapter is, if it has moved.", "NAME")] = None
    sae: Annotated[Text | None, option("Where the SAE is, if it has moved.", "SAE")] = None


class ReportSettings(Settings):
    run_dir: Annotated[Path, option("The folder of a run.")]


class TrainSettings(RunSettings, ModelSettings):
    corpus: Annotated[Any, option("Training texts [default: the benchmark's].", "FILE")] = None
    text_column: Annotated[Text | None, option("The column of texts.", "NAME")] = None
    encoding: Encoding = None
    tokens: Annotated[PositiveInt, option("The most tokens to train on.")] = 4_500_000
    width: Annotated[PositiveInt | None, option("Latents [default: 10x the model].", "N")] = None
    k: Annotated[PositiveInt, option("Active latents on each token.")] = 64
    epochs: Annotated[PositiveInt, option("Passes over the tokens.")] = 1
    half: Annotated[bool, option("Save the weights in float16, at half the size.")] = False


class CacheSettings(Settings):
    action: Annotated[Literal["list", "clear"], option("What to do.")] = "list"
    replies: Annotated[bool, option("With clear: delete paid LLM replies too.")] = False
