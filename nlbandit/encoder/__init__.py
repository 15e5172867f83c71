"""Texts in, embeddings out."""

from nlbandit.encoder.cache import CachedEncoder
from nlbandit.encoder.transformer import TransformerEncoder

__all__ = ["CachedEncoder", "TransformerEncoder"]
