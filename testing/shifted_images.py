"""A real task with a benign shift: ResNet-18 embeddings of images, plain and altered."""

import io
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageEnhance, ImageFilter
from sklearn.linear_model import LogisticRegression

from cautious_monitor.backbones import BackboneOptions, load_backbone

_GAIN = 0.05**0.5  # strengthens the classifier's penalty twentyfold
SHIFTS = {
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(0.9)),
    "very blurred": lambda image: image.filter(ImageFilter.GaussianBlur(1.6)),
    "darkened": lambda image: ImageEnhance.Brightness(image).enhance(0.3),
    "very dark": lambda image: ImageEnhance.Brightness(image).enhance(0.08),
}
FASHION_CLOTHES = (0, 1, 2, 3, 4, 6)


@dataclass
class ShiftedTask:
    """Record tables. `clean` and each of `shifted` hold the same images, none in the reference."""

    reference: pa.Table
    clean: pa.Table
    shifted: dict[str, pa.Table]
    far_ood: pa.Table


def shifted_task(images, far_images, classes, shifts, sizes=(1000, 2500, 2500, 1000)):
    """`sizes` counts the images for the classifier, the reference, traffic, and far OoD."""
    backbone = load_backbone(
        "timm:resnet18.a1_in1k", BackboneOptions(image_size=96, own_head=False)
    )

    def embed(rows, alter=None):
        files = [row["image"] if alter is None else altered(row["image"], alter) for row in rows]
        embedded, _ = backbone.embed(pa.array(files, pa.large_binary()))
        return embedded.embeddings[np.argsort(embedded.rows)]

    def table(name, rows, alter=None, ood=False):
        embeddings = embed(rows, alter)
        return pa.table(
            {
                "id": [f"{name}-{i}" for i in range(len(rows))],
                "embedding": list(embeddings),
                "probabilities": list(classifier.predict_proba(_GAIN * embeddings)),
                "label": [-1 if ood else classes.index(row["label"]) for row in rows],
            }
        )

    rows = [row for row in pq.read_table(images).to_pylist() if row["label"] in classes]
    ends = np.cumsum(sizes[:3])
    training, reference, traffic = rows[: ends[0]], rows[ends[0] : ends[1]], rows[ends[1] : ends[2]]
    labels = [classes.index(row["label"]) for row in training]
    classifier = LogisticRegression(max_iter=500).fit(_GAIN * embed(training), labels)
    return ShiftedTask(
        table("reference", reference),
        table("clean", traffic),
        {name: table(name, traffic, SHIFTS[name]) for name in shifts},
        table("far", pq.read_table(far_images)[: sizes[3]].to_pylist(), ood=True),
    )


def altered(encoded, alter):
    file = io.BytesIO()
    alter(Image.open(io.BytesIO(encoded)).convert("RGB")).save(file, "PNG")
    return file.getvalue()
