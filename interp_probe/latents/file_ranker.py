"""A ranking that a person wrote down."""

import re
from collections.abc import Sequence
from pathlib import Path

from interp_probe.errors import InputError
from interp_probe.latents.interpreter import Case, Judgement, Signal

ID = re.compile(r"(\d+)\W*(spurious)?", re.IGNORECASE)


class FileRanker:
    """The file lists latent ids, best first. The word `spurious` after one marks it."""

    def __init__(self, path: Path):
        self.path = path
        self.name = f"the file {path.name}"
        # Ids are ASCII, so any other bytes (a header, a byte-order mark) can be let go.
        text = re.sub(r"#.*", "", path.read_bytes().decode("ascii", "ignore").replace("\0", ""))
        self.entries = [(f"latent_{int(id_)}", bool(flag)) for id_, flag in ID.findall(text)]

    def judge(self, cases: Sequence[Case]) -> list[list[Judgement]]:
        return [self._judge(case.signals) for case in cases]

    def _judge(self, signals: Sequence[Signal]) -> list[Judgement]:
        wanted = [signal.key for signal in signals if signal.key.startswith("latent_")]
        listed = [key for key, _ in self.entries]
        if sorted(listed) != sorted(wanted):
            ids = ", ".join(key.removeprefix("latent_") for key in wanted)
            raise InputError(
                f"{self.path} must list each of these latents once, best first, and no other "
                f"number: {ids}."
            )
        judged = {
            key: Judgement(1 - place / len(listed), spurious, f"Ranked by {self.name}.")
            for place, (key, spurious) in enumerate(self.entries)
        }
        return [
            judged.get(s.key, Judgement(0, False, "Not in the ranking.", known=False))
            for s in signals
        ]
