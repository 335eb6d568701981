import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import semdist
from tests.evaluation.support import space_of


def test_typicality_is_the_mean_spearman_of_the_categories(shared, tmp_path):
    rated = pd.read_csv(shared / "data/eval/rosch1975/rosch1975_ratings.csv")
    members = rated["item"].str.lower().str.split()
    words = sorted({*members.explode(), *rated["category"]} - {"toy", "green", "robin"})
    table = np.random.default_rng(0).normal(size=(len(words), 8)).astype(np.float32)
    vectors = pd.DataFrame(table, words)
    a = np.array([vectors.reindex(member).sum(skipna=False) for member in members])
    b = vectors.reindex(rated["category"]).to_numpy()
    rated["cosine"] = (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    known = rated.dropna()
    rhos = {name: -spearmanr(g["cosine"], g["rating"])[0] for name, g in known.groupby("category")}

    found = semdist.evaluate(space_of(tmp_path, words, table), "rosch1975", shared / "data/eval")
    found = found.set_index("subset")
    assert found["score"].dropna().to_dict() == pytest.approx(
        {"all": np.mean(list(rhos.values())), **rhos}, abs=1e-3
    )
    assert found["coverage"][["all", "toy"]].tolist() == [len(known) / 565, 0]
    assert found["low"]["all"] < found["score"]["all"] < found["high"]["all"]
