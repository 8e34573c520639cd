"""The sentence encoders that an audit reads with, by the language of the texts."""

import re
from collections.abc import Sequence

from interp_probe.config import AuditSettings
from interp_probe.latents.likeness import EMBEDDER, EMBEDDER_HOOK
from interp_probe.model.extractor import Extractor
from interp_probe.support.storage import remember

ENGLISH = ("sentence-transformers/all-mpnet-base-v2", "blocks.11.hook_resid_post")
MULTILINGUAL = ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", ENGLISH[1])
MIDDLE_HOOK = "blocks.6.hook_resid_post"
SAMPLE_TEXTS, SAMPLE_CHARACTERS = 200, 500
FOREIGN_SHARE = 0.25
LEAD = 10  # in log-likelihood over English, since code is in no language
NAME = re.compile(r"\b[A-Z]\w+")  # and an English text may be full of foreign ones


def is_english(texts: Sequence[str]) -> bool:
    step = max(len(texts) // SAMPLE_TEXTS, 1)
    sample = [text[:SAMPLE_CHARACTERS] for text in texts[::step]]

    def detect() -> bool:
        import py3langid

        rankings = (py3langid.rank(NAME.sub("", text)) for text in sample)
        foreign = [own[0][1] - dict(own)["en"] > LEAD for own in rankings]
        return bool(sum(foreign) < FOREIGN_SHARE * len(sample))

    return remember("english", sample, detect)


def encoder(settings: AuditSettings, english: bool, small: bool) -> Extractor:
    name, hook = MULTILINGUAL if not english else (EMBEDDER, EMBEDDER_HOOK) if small else ENGLISH
    options = (settings.device, settings.dtype, settings.token_cap)
    return Extractor(name, hook, None, *options, role=settings.role)
