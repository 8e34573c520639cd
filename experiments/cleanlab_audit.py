"""The peer of `audit`: cleanlab's Datalab, used as its tutorial for text uses it.

python experiments/cleanlab_audit.py FILE.csv
"""

import contextlib
import io
import sys

import numpy as np
import pandas as pd
import torch
from cleanlab import Datalab
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from transformers import AutoModel, AutoTokenizer

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@torch.no_grad()
def embed(texts):
    """As sentence-transformers does it: sorted batches, mean pooling, unit length."""
    tokenizer, model = AutoTokenizer.from_pretrained(MINILM), AutoModel.from_pretrained(MINILM)
    order, vectors = np.argsort([len(text) for text in texts]), np.empty((len(texts), 384))
    for rows in np.array_split(order, len(texts) // 32):
        batch = tokenizer(
            [texts[i] for i in rows],
            padding=True,
            truncation=True,
            max_length=256,
            return_tensors="pt",
        )
        summed = (model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)
        vectors[rows] = torch.nn.functional.normalize(summed)
    return vectors


def chances(embeddings, y):
    model = LogisticRegression(max_iter=400)
    return cross_val_predict(model, embeddings, y, method="predict_proba")


def label_scores(embeddings, y):
    one_process = {"clean_learning_kwargs": {"find_label_issues_kwargs": {"n_jobs": 1}}}
    with contextlib.redirect_stdout(io.StringIO()):
        lab = Datalab({"label": y}, label_name="label")
        lab.find_issues(pred_probs=chances(embeddings, y), issue_types={"label": one_process})
    return 1 - lab.get_issues("label")["label_score"].to_numpy()


if __name__ == "__main__":
    rows = pd.read_csv(sys.argv[1], keep_default_na=False)
    embeddings = embed(rows.text.tolist())
    lab = Datalab(rows, label_name="label")
    lab.find_issues(pred_probs=chances(embeddings, rows.label), features=embeddings)
    lab.report()
