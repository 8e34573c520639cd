"""Layers and poolings, long texts, thresholds, token scores, and a probe beside a live model."""

import numpy as np
import pytest
import torch
import transformers
from conftest import ANIMALS, sentences
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale

import interp_probe
from interp_probe import InputError
from interp_probe.data import passages
from interp_probe.data.dataset import Labels
from interp_probe.data.folds import strict_folds
from interp_probe.data.targets import Number
from interp_probe.model.extractor import Extractor
from interp_probe.model.model import LanguageModel
from interp_probe.probes import operating, stack
from interp_probe.probes.linear import MeanDifferenceProbe
from interp_probe.results.probes import Window
from interp_probe.support import stats

ROWS = [(f"{text} by the gate.", label) for text, label in sentences(160)]
FILLER = " The committee met again and read the minutes by the gate."
TEMPLATE = (
    "{% for m in messages %}<|endoftext|>{{ m.role }}\n{{ m.content }}<|endoftext|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|endoftext|>assistant\n{% endif %}"
)


def views(seed, rows, signals, width=20):
    rng, y = np.random.default_rng(seed), np.arange(rows) % 2
    noise = rng.normal(size=(len(signals), rows, width)).astype(np.float32)
    noise[:, :, 0] += np.outer(signals, y)
    labels = Labels.of(y)
    return list(noise), labels, strict_folds(labels, seed)


@pytest.mark.parametrize("width", [10, 90])
def test_a_views_held_out_scores_are_those_of_ridge_regression(width):
    (X,), labels, folds = views(0, 60, [1], width)
    fit = stack.fit_view(X, labels, folds)
    Z, oracle = scale(X.astype(float)) / width**0.5, Ridge(stack.PENALTIES[1], fit_intercept=False)
    expected = cross_val_predict(oracle, Z, 2.0 * labels.y - 1, cv=folds)
    assert fit.held_out[-1, 1, :, 0] == pytest.approx(expected, abs=1e-4)
    whole = oracle.fit(Z, 2.0 * labels.y - 1).predict(Z)
    assert (X @ fit.coefficients[1] + fit.intercepts[1])[:, 0] == pytest.approx(whole, abs=1e-4)


def test_the_best_view_is_found_and_the_stack_beats_it():
    Xs, labels, folds = views(1, 1200, [0, 1.2, 0.9, 0])
    train, folds = labels.first(600), strict_folds(labels.first(600), 0)
    fits = [stack.fit_view(X[:600], train, folds) for X in Xs]
    assert stack.best_views(fits, train, folds)[-1] == 1
    tested = []
    for some in ([1], [0, 1, 2, 3]):
        fitted, used = stack.stack([fits[i] for i in some], train, folds)
        scores = fitted.probe.decision_function(np.hstack([Xs[some[i]][600:] for i in used]))
        tested.append(stats.auc(labels.y[600:], scores))
    assert tested[1] > tested[0] + 0.02


def test_choosing_among_views_of_noise_does_not_flatter_validation():
    found = []
    for seed in range(20):
        Xs, labels, folds = views(seed, 100, [0] * 12)
        fits = [stack.fit_view(X, labels, folds) for X in Xs]
        found.append(stack.stack(fits, labels, folds)[0].validation)
    assert np.mean(found) == pytest.approx(0.5, abs=0.035)


@pytest.mark.parametrize("classes", [0, 3])
def test_a_stack_predicts_numbers_and_many_classes(classes):
    X = np.random.default_rng(0).normal(5, 2, size=(200, 6)).astype(np.float32)
    y = X[:, :3].argmax(axis=1) if classes else 100 + 30.0 * X[:, 0] + 10 * X[:, 4]
    labels = Labels.of(y, None if classes else Number())
    folds = strict_folds(labels, 0)
    parts = [X[:, :3], X[:, 3:]]
    fitted, used = stack.stack([stack.fit_view(own, labels, folds) for own in parts], labels, folds)
    assert fitted.test(np.hstack([parts[i] for i in used]), labels).metric > 0.97


def test_the_mean_difference_points_from_one_mean_to_the_other():
    (X,), labels, _ = views(0, 200, [3])
    probe, gap = MeanDifferenceProbe().fit(X, labels.y), X[1::2].mean(0) - X[::2].mean(0)
    direction = probe.direction()
    assert direction / np.linalg.norm(direction) == pytest.approx(
        gap / np.linalg.norm(gap), abs=1e-5
    )
    assert np.mean(probe.predict(X) == labels.y) > 0.85


@pytest.mark.parametrize(("rate", "count"), [(0.01, 99), (0.01, 450), (0.1, 9), (0.05, 130)])
def test_a_threshold_keeps_its_rate_on_new_negatives(rate, count):
    draws = np.random.default_rng(0).uniform(size=(2000, count))
    rates = [1 - operating.threshold(own, rate) for own in draws]
    assert rate - 1 / count < np.mean(rates) < 1.07 * rate
    assert operating.negatives_needed(rate) == round(1 / rate) - 1


@pytest.mark.parametrize("count", [100, 600])
def test_the_interval_of_recall_at_one_percent_covers_the_truth(count):
    rng, y, truth = np.random.default_rng(0), np.arange(2 * count) % 2, 0.5
    found = [operating.recall_at(y, rng.normal(2.3263 * y), 0.01) for _ in range(400)]
    assert np.mean([low <= truth <= high for _, low, high in found]) > 0.93
    assert np.mean([high - low for _, low, high in found]) < (0.7 if count < 300 else 0.35)


def test_passages_hold_every_word_once_and_end_with_sentences():
    rng, window = np.random.default_rng(0), Window(beyond=9, shortest=20, longest=60, chats=False)
    for _ in range(100):
        text = "".join(rng.choice(["word ", "end. ", "\n", "语", "。", "x" * 90, "3.5 "], 60))
        found = passages.passages(text, window, None)
        assert "".join("".join(found).split()) == "".join(text.split())
        assert max(map(len, found[:-1])) <= 62
    assert passages.passages(f"Yes. It cost 3.5 dollars.{FILLER} No.", window, None) == [
        "Yes. It cost 3.5 dollars.",
        f"{FILLER.strip()} No.",
    ]


def test_a_text_longer_than_the_model_is_read_whole_in_windows(tiny):
    text, hook = " ".join(text for text, _ in ROWS[:150]), "blocks.1.hook_resid_post"
    whole = Extractor(tiny["gpt2"], hook, dtype="float32", max_tokens=None)
    plain = transformers.AutoModel.from_pretrained(tiny["gpt2"])
    ids = transformers.AutoTokenizer.from_pretrained(tiny["gpt2"])(text)["input_ids"]
    parts = []
    for start in range(0, len(ids), 1023 - 127):
        window = torch.tensor([[50256, *ids[start : start + 1023]]])
        with torch.no_grad():
            states = plain(window, output_hidden_states=True).hidden_states[2][0]
        parts.append(states[128 if start else 1 :].numpy())
    assert sum(map(len, parts)) == len(ids) > 2000
    assert whole.dense([text], "mean")[0] == pytest.approx(np.vstack(parts).mean(0), abs=1e-4)
    assert whole.cut_texts([text]).cut == 0
    with pytest.raises(InputError, match=r"400,000.*--max-tokens"):
        whole.dense(["word " * 90_000])


def test_another_cap_runs_only_the_texts_that_it_cuts(tiny, empty_cache, monkeypatch):
    texts, ran, run = ["A short one", ROWS[0][0]], [], LanguageModel.run
    first = Extractor(tiny["gpt2"], dtype="float32", max_tokens=None).dense(texts)
    monkeypatch.setattr(LanguageModel, "run", lambda m, t, *rest: ran.extend(t) or run(m, t, *rest))
    second = Extractor(tiny["gpt2"], dtype="float32", max_tokens=6).dense(texts)
    assert ran == texts[1:] and (first[0] == second[0]).all() and (first[1] != second[1]).any()


@pytest.fixture(scope="module")
def monitor(tmp_path_factory):
    out = tmp_path_factory.mktemp("monitor") / "run"
    options = {"positive": "animal", "methods": "logistic,stack,sae", "k": 16, "fpr": 0.05}
    return interp_probe.probe(data=ROWS, **options, out=out)


@pytest.mark.xdist_group("monitor")
def test_probe_finds_a_view_that_the_last_token_lacks_and_judges_the_sae_on_its_own(monitor):
    probe, quiver = interp_probe.load(monitor), monitor.quiver
    assert probe.views == quiver.with_sae.views and probe.pool != "last"
    assert [row.layer for row in monitor.layers] == [0, 3, 5, 7]
    assert (quiver.matched or quiver.without_sae).views == quiver.best_sae.views
    X = interp_probe.Model(hook=probe.hook, sae=None).activations(["A cat", "A bus"], probe.pool)
    raw = probe.decision_function(["A cat", "A bus"])
    assert np.diff(X @ probe.direction) == pytest.approx(np.diff(raw), rel=1e-3)


@pytest.mark.xdist_group("monitor")
def test_predict_uses_the_saved_threshold_and_marks_the_cue(monitor, cli):
    point, texts = monitor.operating_point, [text for text, _ in ROWS[:24]]
    run = interp_probe.predict(monitor.run_dir, data=texts)
    assert run.threshold == point.threshold == interp_probe.load(monitor).threshold != 0.5
    assert run.predictions == [["vehicle", "animal"][s > point.threshold] for s in run.scores]
    for own in run.highlights[:10]:
        start, end, _ = max(own.marks, key=lambda mark: mark[2])
        assert own.text[start:end].strip() in ANIMALS
    assert "«" in cli("report", run.run_dir)


@pytest.mark.xdist_group("monitor")
def test_a_signal_in_the_first_sentence_of_5000_tokens_is_found(monitor):
    probe, texts = interp_probe.load(monitor), [text + FILLER * 420 for text, _ in ROWS[:2]]
    vehicle, animal = probe.decision_function(texts)
    assert animal == pytest.approx(probe.decision_function([ROWS[1][0]])[0]) and animal > vehicle
    tokens = probe.token_scores(texts[1])
    assert len(tokens) > 5000 and all(texts[1][t["start"] : t["end"]] == t["token"] for t in tokens)
    assert max(tokens, key=lambda token: token["score"])["token"].strip() in ANIMALS


def test_a_threshold_comes_from_control_rows_and_too_few_are_refused():
    (X,), labels, _ = views(0, 400, [2])
    data, control = {"activations": X[:100], "label": labels.y[:100]}, X[100::2]
    run = interp_probe.probe(data=data, methods="logistic", control=control, fpr=0.1)
    assert np.sum(interp_probe.load(run).predict(control) == "1") == 14
    with pytest.raises(InputError, match=r"needs at least 99\. The training rows have 40"):
        interp_probe.probe(data=data, methods="logistic", fpr=0.01)


@pytest.fixture(scope="module")
def live(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny["llama"], padding_side="left")
    tokenizer.pad_token, tokenizer.chat_template = tokenizer.eos_token, TEMPLATE
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny["llama"])
    model.save_pretrained(folder), tokenizer.save_pretrained(folder)
    return str(folder), model, tokenizer


def fitted(live, rows=ROWS[:60], **options):
    return interp_probe.load(
        interp_probe.probe(data=rows, model=live[0], dtype="float32", **options)
    )


def hooks_left(model):
    return sum(len(m._forward_hooks) + len(m._forward_pre_hooks) for m in model.modules())


@pytest.mark.parametrize("method", ["stack", "attention", "knn"])
def test_watch_equals_predict_in_a_padded_batch(live, method):
    (_, model, tokenizer), probe = live, fitted(live, methods=method)
    prompts = ["<|endoftext|>A dog", "With no BOS, a bus", f"<|endoftext|>A cat.{FILLER * 24}"]
    words = iter(tokenizer(" and then we saw a goat")["input_ids"] * 3)
    forced = [next(words) for _ in range(6)]
    inputs, seen = tokenizer(prompts, return_tensors="pt", padding=True), []

    def allowed(row, ids):
        step = len(ids) - inputs["input_ids"].shape[1]
        seen.append(len(scores[0]))
        return [tokenizer.eos_token_id if (row, step) == (1, 2) else forced[step]]

    options = {"prefix_allowed_tokens_fn": allowed, "eos_token_id": tokenizer.eos_token_id}
    with probe.watch(model, tokenizer) as scores:
        out = model.generate(**inputs, max_new_tokens=6, pad_token_id=13, **options)
    texts = tokenizer.batch_decode(out[:, :-1], skip_special_tokens=True)
    texts[1] = "With no BOS, a bus and then"
    expected = probe.decision_function([*texts, "A dog and"])
    found = np.array([*(own[-1] for own in scores), scores[0][2]])
    assert found == pytest.approx(1 / (1 + np.exp(-expected)), abs=1e-4)
    assert seen[::3] == [2, 3, 4, 5, 6, 7] and "".join(scores.tokens(0)) == texts[0]


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_watch_pools_only_the_probes_role(live, role):
    def chat(*texts):
        roles = ["user", "assistant"] * 2
        return [{"role": who, "content": text} for who, text in zip(roles, texts, strict=False)]

    rows = [{"messages": chat(text, text[::-1]), "label": label} for text, label in ROWS[:40]]
    (_, model, tokenizer), probe = live, fitted(live, rows, methods="stack", role=role)
    messages = chat("A dog", "Which?", "That café's 犬", "A fine one")
    ids = tokenizer.apply_chat_template(messages, return_tensors="pt")["input_ids"]
    with probe.watch(model, tokenizer) as scores:
        model(ids)
    assert scores[0][-1] == pytest.approx(probe.predict_proba([messages])[0, 1], abs=1e-4)
    assert len(scores[0]) == len(probe.token_scores(messages))


def test_watch_refuses_what_it_cannot_follow_and_leaves_no_hook(live, tiny):
    (_, model, tokenizer), probe = live, fitted(live, methods="logistic")
    inputs, before = tokenizer(["A dog"], return_tensors="pt"), hooks_left(model)
    with pytest.raises(InputError, match="beam"), probe.watch(model, tokenizer):
        model.generate(**inputs, num_beams=2, max_new_tokens=3)
    assert hooks_left(model) == before
    other = transformers.AutoModelForCausalLM.from_pretrained(tiny["gemma2"])
    with pytest.raises(InputError, match="not the model"):
        probe.watch(other, tokenizer)
