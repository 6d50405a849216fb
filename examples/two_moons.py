"""The paper's first figure: far from two moons, f is near 1 and h falls to ½.

python examples/two_moons.py [two_moons.html]
"""

import sys

import numpy as np
from plotly.subplots import make_subplots
from sklearn.datasets import make_moons
from sklearn.neural_network import MLPClassifier

import cautious_monitor

PANELS = {
    "confidence": "f: calibrated confidence",
    "ood_probability": "g: OoD probability",
    "cautious_confidence": "h: cautious confidence",
}

train, reference, test = (make_moons(1000, noise=0.2, random_state=seed) for seed in range(3))
blob = np.random.default_rng(0).normal([4, -2.5], 0.25, size=(200, 2))
model = MLPClassifier((32, 32), learning_rate_init=0.01, random_state=0).fit(*train)
xs, ys = np.linspace(-3, 5.5, 170), np.linspace(-4, 3.5, 150)
plane = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)

rows = {"x2": "x2 (the paper's)", "fused": "fused (the default)"}
figure = make_subplots(
    rows=2,
    cols=3,
    column_titles=list(PANELS.values()),
    row_titles=list(rows.values()),
    horizontal_spacing=0.02,
    vertical_spacing=0.03,
)
for row, discriminator in enumerate(rows, start=1):
    # The points are their own embeddings.
    points, labels = reference
    bundle = cautious_monitor.fit(
        points, model.predict_proba(points), labels, discriminator=discriminator
    )
    for name, points in {"moons": test[0], "blob": blob}.items():
        scores = bundle.score(points, model.predict_proba(points))
        f, h = scores.confidence.mean(), scores.cautious_confidence.mean()
        print(f"{discriminator} on the {name}: f = {f:.2f}, h = {h:.2f}")

    everywhere = bundle.score(plane, model.predict_proba(plane))
    clouds = {"#2563a8": test[0][test[1] == 0], "#1a8a66": test[0][test[1] == 1], "#b4232c": blob}
    for column, field in enumerate(PANELS, start=1):
        z = getattr(everywhere, field).reshape(len(ys), len(xs))
        figure.add_heatmap(x=xs, y=ys, z=z, coloraxis="coloraxis", row=row, col=column)
        for colour, cloud in clouds.items():
            x, y = cloud[:200].T
            marker = {"color": colour, "size": 3.5}
            figure.add_scatter(x=x, y=y, mode="markers", marker=marker, row=row, col=column)

figure.update_xaxes(visible=False, range=xs[[0, -1]])
figure.update_yaxes(visible=False, range=ys[[0, -1]])
figure.update_layout(
    title="Two moons, and a blob (red) that the model never saw",
    coloraxis={"cmin": 0, "cmax": 1, "colorscale": ["#ffffff", "#fde9b8", "#f0953f"]},
    showlegend=False,
    height=760,
)
path = sys.argv[1] if len(sys.argv) > 1 else "two_moons.html"
figure.write_html(path)
print(f"Wrote {path}")
