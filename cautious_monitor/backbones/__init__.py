"""Raw inputs to embeddings and class scores. torch is imported only when a backbone is loaded."""

from cautious_monitor.backbones.backbone import Backbone, embed_records, inputs_to_embed
from cautious_monitor.backbones.loading import load_backbone, load_pinned
from cautious_monitor.backbones.options import BackboneOptions
from cautious_monitor.backbones.prepared import PreparedInputs, Preparer

__all__ = [
    "Backbone",
    "BackboneOptions",
    "PreparedInputs",
    "Preparer",
    "embed_records",
    "inputs_to_embed",
    "load_backbone",
    "load_pinned",
]
