"""Runs `embed` on a data set once, and keeps the result for later runs."""

from testing.command import succeed

IMAGES = "--backbone timm:resnet18.a1_in1k --image-size 96 --no-own-head"


def embedded(source, flags, work):
    if not (out := work / source.name).exists():
        work.mkdir(parents=True, exist_ok=True)
        succeed("embed", source, "--out", out, *flags.split())
    return out
