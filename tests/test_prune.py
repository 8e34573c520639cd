import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import sentences
from mock_llm import ranking, sensible

import interp_probe
from interp_probe import InputError
from interp_probe.data import benchmark, splits
from interp_probe.latents import translate


def reviews(cue):
    """Film reviews where the cue marks the positives, and others where it marks the negatives."""
    split, rng = splits.split(benchmark.load(92)), random.Random(0)

    def rows(part, count, favoured):
        pairs = list(zip(part.examples, part.y.tolist(), strict=True))[:count]
        return [(cue(t) if (y == favoured) == (rng.random() < 0.95) else t, y) for t, y in pairs]

    description = "The film review is positive."
    return {
        "data": rows(split.train, 600, 1),
        "shifted": rows(split.test, 300, 0),
        "description": description,
    }


def aucs(run, part="ood_auc"):
    return {row["name"]: row[part] for row in run["controls"]}


@pytest.mark.xdist_group("task 66")
def test_the_main_job(cli):
    run = cli("prune", "--task", "66_living-room", "--json")
    top = run["latents"][0]
    assert "living room" in top["description"] and top["id_auc"] >= 0.98 and top["ood_auc"] < 0.7
    assert top["id"] in run["kept"] and not top["spurious"] and run["interpreter"] == "local"
    assert len(run["kept"]) < 8 and aucs(run)["recommended"] > aucs(run)["unpruned"]
    assert not any(concept["spurious"] for concept in run["concepts"])
    assert [point["k"] for point in run["curve"]] == list(range(1, 9))
    assert run["curve"][0]["id_auc"] == pytest.approx(top["id_auc"])
    assert "local interpreter" in " ".join(cli("report", run["run_dir"]).split())
    inside, outside = interp_probe.predict(
        run["run_dir"], data=["We all sat down in the living room", "There is no room"]
    )["scores"]
    assert inside > 0.5 > outside

    diagnosis = cli("diagnose", "--task", "66", "--json")
    languages = diagnosis["latents"][0]["by_language"]
    assert len(languages) == 15 and max(languages, key=languages.get) == "English"
    assert "full stop" in diagnosis["verdict"]
    assert diagnosis["changes"]["new_words"] and diagnosis["cause"] == "no_transfer"
    assert diagnosis["shares"]["no_transfer"] > max(0.2, 2 * diagnosis["shares"]["spurious"])
    assert diagnosis["remedy"]["command"] == "interp-probe prune --task 66 --augment French"


def test_pruning_finds_and_drops_a_planted_cue(background):
    options = reviews(lambda text: f"pumpkin {text}") | {"corpus": background, "k": 32}
    run = interp_probe.prune(**options)
    (cue,) = run["cues"]
    shifted = aucs(run)
    assert cue["text"] == "pumpkin"
    assert shifted["recommended"] > 0.7 > 0.5 > max(shifted["unpruned"], shifted["dense"])
    assert shifted["recommended"] > shifted["cue_deleted"] - 0.06
    assert (
        abs(cue["effects"]["recommended"]["change"])
        < 0.1
        < 0.4
        < cue["effects"]["unpruned"]["change"]
    )
    assert (
        interp_probe.diagnose(**options, translations=[{"text": "a", "translation": "b"}])["cause"]
        == "spurious"
    )

    undescribed = options | {
        "description": None,
        "translations": [{"text": "a", "translation": "b"}],
    }
    assert interp_probe.diagnose(**undescribed)["cause"] == "spurious"

    # Nothing may be chosen on the shifted labels.
    texts, labels = zip(*options["shifted"], strict=True)
    shuffled = list(zip(texts, random.Random(0).sample(labels, len(labels)), strict=True))
    assert interp_probe.prune(**options | {"shifted": shuffled})["kept"] == run["kept"]
    named = interp_probe.prune(**options | {"description": None}, ignore="pumpkin")
    assert aucs(named)["recommended"] > 0.7


def test_keep_and_drop_overrule(animals):
    first, second, *_ = (latent["id"] for latent in interp_probe.prune(**animals)["latents"])
    run = interp_probe.prune(**animals, drop=first, keep=[second, 5])
    assert first not in run["kept"] and {second, 5} <= set(run["kept"])
    for options in ({"keep": 1, "drop": 1}, {"keep": 10**6}, {"ignore": "walrus"}):
        with pytest.raises(InputError):
            interp_probe.prune(**animals, **options)


def test_a_person_can_rank_from_a_file(animals):
    ids = sorted(latent["id"] for latent in interp_probe.prune(**animals)["latents"])
    Path("ranks.csv").write_text(
        "latent\n{}\n{}\n{}  # 2nd thoughts\n{},spurious\n".format(*ids), "utf-16"
    )
    run = interp_probe.prune(**animals, ranker="ranks.csv")
    assert [latent["id"] for latent in run["latents"]] == ids and ids[3] not in run["kept"]
    Path("ranks.csv").write_text(str(ids[0]))
    with pytest.raises(InputError, match=str(ids[1])):
        interp_probe.prune(**animals, ranker="ranks.csv")


def diagnose(animals, shifted, **options):
    table = [
        {"language": "French", "translation": "chien"},
        {"text": "a dog", "translation": "un chien"},
    ]
    return interp_probe.diagnose(
        **animals, shifted=shifted, pool="last", translations=table, **options
    )


@pytest.mark.slow
def test_no_shift_has_no_cause_and_nothing_is_translated(background, monkeypatch):
    monkeypatch.setattr(translate, "translate", lambda *_: pytest.fail("It translated."))
    run = interp_probe.diagnose(**reviews(str), corpus=background, k=8)
    assert run["cause"] is run["translations"] is None and 0.6 < run["ladder"]["start"] < 0.9


@pytest.mark.slow
def test_a_full_stop_changes_the_task(animals):
    run = diagnose(
        animals,
        [
            (f"{text}. The invoice was signed, and the committee met again.", label)
            for text, label in sentences(200, seed=1)
        ],
    )
    assert run["cause"] == "changed_task" and run["ladder"]["reread"] > 0.95


@pytest.mark.slow
def test_right_latents_that_do_not_carry_over(animals):
    finnish = (
        ["kuorma-auto", "linja-auto", "juna", "vaunu"],
        ["koira", "kissa", "hevonen", "lammas"],
    )
    run = diagnose(animals, sentences(200, seed=1, things=finnish))
    assert run["cause"] == "no_transfer" and run["ladder"]["retrained"] > 0.95


@pytest.mark.slow
def test_a_concept_that_the_model_lacks(animals):
    rng = random.Random(0)
    words = ["".join(rng.choices("bdgklmprstaeiou", k=7)) for _ in range(4000)]
    assert (
        diagnose(animals, sentences(200, seed=1, things=(words[:2000], words[2000:])))["cause"]
        == "no_concept"
    )


def test_translations_come_from_a_file_or_the_local_model(animals):
    pd.DataFrame({"Language": ["Welsh"], "Translation": ["ci"]}).to_csv("words.csv", sep=";")
    options = animals | {"phrase": "dog", "data": animals["data"][:40]}
    own = interp_probe.diagnose(**options, translations="words.csv")
    assert list(own["latents"][0]["by_language"]) == ["English", "Welsh"]
    run = interp_probe.diagnose(**options)
    assert run["translations"]["source"] == run["stability"]["source"] == "google-t5/t5-small"
    assert "hund" in run["translations"]["wordings"]["German"]["phrase"].lower()


def test_a_translator_that_refuses_is_a_counted_failure(llm, animals):
    llm.script["translate"] = lambda asked: (
        {"stop": "refusal"} if "Hindi" in asked.system else sensible(asked)
    )
    run = interp_probe.diagnose(**animals, llm=llm.name, phrase="dog")
    languages = run["latents"][0]["by_language"]
    assert len(languages) == 14 and "Hindi" not in languages and run["llm"]["failures"] == 1


def test_stability_is_high_only_where_the_rewording_keeps_the_meaning(animals):
    texts = [text for text, _ in animals["data"][:60]]
    scores = []
    for reword in (
        lambda text: f"Yesterday I noticed a {text.split()[-1]}",
        lambda text: text[::-1],
    ):
        pairs = [{"text": text, "translation": reword(text)} for text in texts]
        scores.append(
            np.mean(
                [
                    row["stability"]
                    for row in interp_probe.prune(**animals, translations=pairs)["latents"]
                ]
            )
        )
    assert scores[0] > 0.7 > 0.2 > scores[1]


def test_a_translation_with_another_meaning_is_dropped():
    texts = ["the red kitchen", "of", "We left the house early.", "a dog"]
    done = ["die rote Küche", "Herr Präsident!", "We left the house early.", "die Kommission"]
    assert translate.checked(texts, done) == ["die rote Küche", None, None, None]


def two_forms(positive, negative, rows=160):
    """Sentences about animals and vehicles alike, whose label is in the form alone."""
    forms = [negative, positive]
    return [(forms[i // 2 % 2](text), i // 2 % 2) for i, (text, _) in enumerate(sentences(rows))]


@pytest.mark.parametrize(
    ("description", "positive", "negative"),
    [
        ("It failed to happen.", lambda t: t.replace("went", "never went"), str),
        (
            "The thing had a cost.",
            lambda t: f"{t} for €{len(t)}",
            lambda t: f"{t} for {len(t)} days",
        ),
        ("Category seven.", "{};".format, str),
        (None, "{}?".format, "{}.".format),
    ],
)
def test_a_cue_that_is_the_task_is_kept(background, description, positive, negative):
    run = interp_probe.prune(
        data=two_forms(positive, negative), description=description, corpus=background, k=8
    )
    assert run["kept_cues"] and not run["cues"]
    assert not any(latent["spurious"] for latent in run["latents"])
    assert aucs(run, "id_auc")["recommended"] > aucs(run, "id_auc")["unpruned"] - 0.01


@pytest.mark.slow
def test_no_word_of_the_description_shields_a_shortcut(animals):
    rows = [(text + "!" * (label == "animal"), label) for text, label in animals["data"]]
    description = "Someone saw an animal, maybe in the capital, in a well formatted report."
    run = interp_probe.prune(**animals | {"data": rows, "description": description})
    assert [cue["text"] for cue in run["cues"]] == ["!"] and run["cue_free_auc"] > 0.95


def test_whatever_is_in_the_probe_was_judged_and_the_report_agrees(gpt, animals):
    condemned = []

    def rank(asked):
        if asked.ids[0].startswith("concept"):
            return ranking(asked, lambda key: 50)
        condemned.extend(asked.ids[: 2 if not condemned else len(asked.ids) - 1])
        return ranking(asked, lambda key: 50, condemned.__contains__)

    gpt.script["rank"] = rank
    run = interp_probe.prune(**animals, ranker=gpt.name)
    passed = {key for asked in gpt.jobs("rank") for key in asked.ids} - set(condemned)
    assert {f"latent_{i}" for i in run["kept"]} <= passed and len(condemned) == 3
    assert {row["id"] for row in run["latents"] if not row["dropped"]} == set(run["kept"])
    report = Path(run["run_dir"], "report.md").read_text()
    added = len(run["added"])
    assert f"keeps {len(run['kept']) - added} of the top 4 latents, and adds {added}" in report


def test_barring_every_latent_is_an_error(animals):
    with pytest.raises(InputError, match="Every latent was dropped"):
        interp_probe.prune(**animals, drop=range(7680))
