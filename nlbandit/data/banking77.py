"""Questions to a bank on 77 topics, by PolyAI (Casanueva et al., 2020), CC BY 4.0."""

import os
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pooch

from nlbandit.errors import BanditError
from nlbandit.support.files import cache_folder, sha256

URL = (
    "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/"
    "57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data/train.csv"
)
SHA256 = "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b"


def read() -> tuple[list[str], list[str]]:
    """The texts and their labels."""
    folder = os.environ.get("NLBANDIT_DATA")
    path = Path(folder or cache_folder()) / "banking77" / "train.csv"
    with suppress(OSError, ValueError):
        if not folder:
            pooch.get_logger().setLevel("WARNING")
            pooch.retrieve(URL, SHA256, path.name, path.parent)
        if sha256(path.read_bytes()) == SHA256:
            table = pd.read_csv(path)
            return list(table.text), list(table.category)
    raise BanditError(
        f"Banking77 is missing or damaged at {path}. Download {URL} to "
        "FOLDER/banking77/train.csv and set the environment variable NLBANDIT_DATA to FOLDER."
    )
