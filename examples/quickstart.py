"""The Python API: a model that knows the digits 0 to 6 is shown 7, 8 and 9."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import cautious_monitor

x, y = load_digits(return_X_y=True)
train, reference, live = (np.flatnonzero(y < 7)[start::3] for start in range(3))
model = LogisticRegression(max_iter=2000).fit(x[train], y[train])

bundle = cautious_monitor.fit(x[reference], model.predict_proba(x[reference]), y[reference])
for name, rows in {"known digits": live, "new digits": y >= 7}.items():
    scores = bundle.score(x[rows], model.predict_proba(x[rows]))
    f, g, h = scores.confidence, scores.ood_probability, scores.cautious_confidence
    print(f"{name}: f = {f.mean():.2f}, g = {g.mean():.2f}, h = {h.mean():.2f}")
