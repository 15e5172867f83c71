"""Data sets on the Hugging Face hub."""

from typing import Any

from nlbandit.errors import BanditError, quiet_hub


def train_split(name: str) -> Any:
    """What `datasets` loads from the hub's `name:config`."""
    import datasets  # slow, and needed only until the cache is filled

    datasets.disable_progress_bars()
    path, _, configuration = name.partition(":")
    try:
        with quiet_hub():
            return datasets.load_dataset(path, configuration or None, split="train")
    except Exception as error:  # datasets raises many kinds for one unreachable name
        raise BanditError(
            f"dataset '{name}' is not imdb, banking77 or a file, and the Hugging Face hub did not "
            f"give it ({type(error).__name__}: {' '.join(str(error).split())[:300]}). If it has "
            "several configurations, choose one with name:config. If you are offline, save the "
            "data as a file and set dataset to that file."
        ) from None
