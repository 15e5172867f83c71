"""A source in, a stream out."""

from nlbandit.data.dataset import Dataset
from nlbandit.data.sources import DATA_KEYS, load_dataset
from nlbandit.data.stream import Stream, draw_stream, load_stream

__all__ = [
    "DATA_KEYS",
    "Dataset",
    "Stream",
    "draw_stream",
    "load_dataset",
    "load_stream",
]
