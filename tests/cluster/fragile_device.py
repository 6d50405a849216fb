"""The stand-in device, whose `prepare` breaks for good in a preparer that meets a tiny image."""

from testing import stand_in

SPEC = "python:tests.cluster.fragile_device:Device"
state = {"has_device": False, "is_broken": False}


def prepare(image):
    state["is_broken"] |= image.size == (3, 3) and not state["has_device"]
    if state["is_broken"]:
        raise OSError("this node has lost a file")
    return stand_in.prepare(image)


class Device(stand_in.Device):
    prepare = staticmethod(prepare)

    def __init__(self):
        state["has_device"] = True
