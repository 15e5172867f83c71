"""Texts in, embeddings out."""

from nlbandit.encoder.cache import CachedEncoder
from nlbandit.encoder.transformer import TransformerEncoder
from nlbandit.encoder.views import ViewsEncoder

__all__ = ["CachedEncoder", "TransformerEncoder", "ViewsEncoder"]
