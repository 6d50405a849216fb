"""Raw inputs to embeddings and class scores. torch is imported only when a backbone is loaded."""

from cautious_monitor.backbones.backbone import Backbone, embed_records
from cautious_monitor.backbones.loading import load_backbone, load_pinned
from cautious_monitor.backbones.options import BackboneOptions

__all__ = ["Backbone", "BackboneOptions", "embed_records", "load_backbone", "load_pinned"]
