"""People's own labelling mistakes: ranking them beside cleanlab, and measuring their rate.

    python experiments/human_errors.py FOLDER [--rows tuning|untuned]

Needs `pip install cleanlab`. The reviewer is simulated, by the news data's `true_label`.
"""

import argparse
import tempfile
from pathlib import Path

import cleanlab_audit
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import interp_probe
from interp_probe.review import sampling

PARTS, DRAWS = {"tuning": slice(1200), "untuned": slice(1200, None)}, 100

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--rows", choices=list(PARTS), default="untuned")
given = parser.parse_args()
news = pd.read_csv(given.folder / "news_human_labels.csv.gz")[PARTS[given.rows]]
wrong = (news.label != news.true_label).to_numpy()


def audit(**options):
    out = Path(tempfile.mkdtemp())
    interp_probe.audit(data=news[["text", "label"]], out=out, **options)
    return out, pd.read_csv(out / "rows.csv").label_error_score.to_numpy()


embeddings = cleanlab_audit.embed(news.text.tolist())
out, scores = audit()
theirs = cleanlab_audit.label_scores(embeddings, pd.factorize(news.label, sort=True)[0])
for name, own in {"cleanlab": theirs, "quick": audit(quick=True)[1], "full": scores}.items():
    print(f"{name}: average precision {average_precision_score(wrong, own):.3f}")

found = []
for seed in range(DRAWS):
    drawn = sampling.draw(scores, np.ones(len(news), bool), 0, seed)
    _, low, high = sampling.error_rate([(lot, wrong[row]) for row, lot in drawn.items()], len(news))
    found.append((low <= wrong.mean() <= high, high - low, wrong[list(drawn)].sum()))
covered, width, caught = np.mean(found, axis=0)
print(
    f"Of {len(news)} rows, {wrong.mean():.1%} are wrong. The interval covers that in {covered:.0%} "
    f"of draws, and is {100 * width:.1f} points wide ({100 * np.max(found, axis=0)[1]:.1f} at "
    f"most). A review catches {caught:.0f} errors."
)

sheet = pd.read_csv(out / "review.csv")
_, learned = audit(reviewed=sheet.assign(correct_label=news.true_label.to_numpy()[sheet.row]))
rest = np.setdiff1d(np.arange(len(news)), sheet.row)
for name, own in {"before": scores[rest], "after": learned[rest]}.items():
    print(
        f"The unread rows, {name} one review: average precision "
        f"{average_precision_score(wrong[rest], own):.3f}; mean chance {own.mean():.1%}, where "
        f"{wrong[rest].mean():.1%} are wrong."
    )
