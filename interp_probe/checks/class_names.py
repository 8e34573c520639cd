"""What the class names and the description say of each text, with no label read.

Labels cannot show a mistake that people make consistently, since it looks like the rule. A
sentence encoder's zero-shot reading, sharpened by self-training, does not share such mistakes.
"""

import numpy as np
from sklearn.metrics import cohen_kappa_score
from sklearn.preprocessing import normalize

from interp_probe.checks.data import AuditData
from interp_probe.latents.likeness import embed

ROUNDS = 5
WEIGHT = 2.0  # of its standard scores, in log-odds


def zero_shot(data: AuditData, texts: list[str]) -> np.ndarray | None:
    """[texts, classes] standard scores, or None if nothing says what the classes mean."""
    description, meanings = data.task.description, embed(data.encoder, texts)
    if all(sum(map(str.isalpha, name)) > 1 for name in data.classes):
        about = [f"This text is about {name.replace('_', ' ')}." for name in data.classes]
        likeness = meanings @ embed(data.encoder, about).T
    elif description and len(data.classes) == 2:
        sides = 2 * np.eye(2)[data.positive] - 1
        likeness = meanings @ embed(data.encoder, [description]).T * sides
    else:
        return None
    return self_trained(normalize(meanings - meanings.mean(axis=0)), likeness)


def self_trained(meanings: np.ndarray, likeness: np.ndarray) -> np.ndarray:
    """Spherical k-means, started from each text's likest class."""
    scores = (likeness - likeness.mean(axis=0)) / (likeness.std(axis=0) + 1e-9)
    for _ in range(ROUNDS):
        members = np.eye(scores.shape[1])[scores.argmax(axis=1)]
        scores = meanings @ normalize(members.T @ meanings).T
    return np.asarray(scores / (scores.std() + 1e-9))


def is_trusted(scores: np.ndarray, belief: np.ndarray, y: np.ndarray, share: float) -> bool:
    """Whether it agrees with the labels, by Cohen's kappa, nearly as well as what they taught."""
    own, taught = (cohen_kappa_score(y, table.argmax(axis=1)) for table in (scores, belief))
    return bool(own > share * max(taught, 0.5))
