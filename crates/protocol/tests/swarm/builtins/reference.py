"""Writes rows.csv, and what NumPy and scikit-learn make of it to expected.json. Usage: python reference.py"""

import json
from pathlib import Path

import numpy as np
import sklearn
from sklearn.cluster import KMeans

here, rng, count = Path(__file__).parent, np.random.default_rng(1), 240
SCALES = np.array([2e-9, 3e9, 10])  # Of the first three columns, as the tests' study has them.
START = np.array([[0, 1e12, 40], [2e-9, 1e12, 50], [4e-9, 1e12, 60], [1e-9, 1.002e12, 50]])

kind = rng.integers(4, size=count)
blobs = np.array([[-1, -1, 0], [1, -1, 1], [0, 1.5, -1], [1.5, 1, 1]])[kind] + rng.normal(0, 0.55, (count, 3))
tiny, huge, whole = (blobs * SCALES + [1e-9, 1e12, 50]).T
skewed = rng.lognormal(3, 2.5, count) * (rng.random(count) < 0.4)
gappy = np.where(rng.random(count) < 0.3, np.nan, kind + rng.normal(0, 0.5, count))
lines = ["tiny,huge,whole,skewed,gappy,kind"]
for row in zip(tiny, huge, whole, skewed, gappy, kind):
    lines.append("{:.8e},{:.0f},{:.0f},{:.2f},{:.3f},{}".format(*row).replace("nan", ""))
(here / "rows.csv").write_text("\n".join(lines) + "\n")
rows = np.genfromtxt(lines[1:], delimiter=",")


def figures(column):
    cells = column[~np.isnan(column)]
    return [len(cells), count - len(cells), cells.mean(), cells.std(ddof=1), *np.percentile(cells, [5, 25, 50, 75, 99])]


def kmeans(scales, **settings):
    fitted = KMeans(4, tol=0, random_state=0, **settings).fit(rows[:, :3] / scales)
    return {"centroids": (fitted.cluster_centers_ * scales).tolist(), "inertia": fitted.inertia_}


expected = {
    "versions": [np.__version__, sklearn.__version__],
    "summary": [figures(column) for column in rows[:, :5].T],
    "whole_histogram": np.histogram(rows[:, 2], np.arange(-0.5, 100, 5))[0].tolist(),
    "kinds": np.bincount(kind).tolist(),
    "after_two_steps": kmeans(SCALES, init=START / SCALES, max_iter=2),
    "converged": kmeans(SCALES, init=START / SCALES),
    "best_of_fifty": kmeans(SCALES, n_init=50),
}
(here / "expected.json").write_text("{\n" + ",\n".join(f'"{key}": {json.dumps(it)}' for key, it in expected.items()) + "\n}\n")
