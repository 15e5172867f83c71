"""The experiments' tasks, built from the public files.

python -m experiments.tasks FOLDER    write some of them as files that `dataset` takes
"""

import argparse
import json
import os
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pooch

from nlbandit import Config, load_stream
from nlbandit.data import Dataset, Stream, draw_stream, load_dataset
from nlbandit.support.files import cache_folder, write_whole

# Chen, Jiang, Lin, Kwok and Zhang, "RouterDC" (NeurIPS 2024). The files state no licence, so they
# are downloaded and never committed.
SCORES_URL = (
    "https://raw.githubusercontent.com/shuhao02/RouterDC/"
    "0e63989c5bf4363330b8a4616386e3f7f116d9f8/datasets/split2_model7/"
)
SCORES = {
    "arc_challenge_test.json": "7588fd22f8d7e9adb9ec6ff435a0d3612a56b3192dc3f9ace358c2468a10b1f3",
    "arc_challenge_train.json": "5ec50e9cd61caf0e3f116b48d00996a3d88ee52b3a0f04797cdfde8e21f8b610",
    "cmmlu_test.json": "10f175ac68f5163a9572d1d0e203415846264dceb9f56b444a654fff79e19843",
    "cmmlu_train.json": "6cc4cdba7f5bf9ca6cbb303bac87efded70d3807c17ecbe54424a74d9410b11e",
    "gsm8k-test.json": "237ccfe4a613a523e48ac92709ddc1a541674c332f9064899cce2cb1dafac3c9",
    "gsm8k-train.json": "63528cfd7b1860f03bae35e16d4964fe61d4abd3133386c92b22f433a4d4cd75",
    "humaneval_test.json": "3744fba4a7953206858f601e61b05c1551ca2fbcfac6b14b46fd19e8735f5f68",
    "humaneval_train.json": "c98f4160c135bfb2e6ee21bed16e23a8e5700148c3ea6f49092ce64c5a8d8de0",
    "mmlu_test.json": "e560163c00f717a23da5781cf7b76a4050abed0cd75b2244df3fc23d46ea379b",
    "mmlu_train.json": "f07315933421304572fde4a2751c131757a7a3913ad5dad302390d4ee00e5d7d",
}
# Liu, Eshghi, Swietojanski and Rieser (2019), CC BY 4.0.
HWU64_URL = (
    "https://raw.githubusercontent.com/jianguoz/Few-Shot-Intent-Detection/"
    "fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/HWU64/"
)
HWU64 = {
    "train/seq.in": "6f37991e7920711e3c5024f5f5ac535882b9da1df84e837d889c5a53ef91cd4f",
    "train/label": "90e21d2f25cba02dd332b6cdb7d09d4fe178680b91a4469adf1790f753f7df2c",
    "valid/seq.in": "fa939bc5394f708691c3d4d5c03bb59fc8301af4cc72a73e9e32fcedafd4e3c2",
    "valid/label": "aec9b5c05528709ec48202dddd7ee1789536a5562866d91feef102d5d9476815",
    "test/seq.in": "c0129df86114872dd58ac48448fd5559ed6679895b1938f469cf360f7c85ba79",
    "test/label": "aec9b5c05528709ec48202dddd7ee1789536a5562866d91feef102d5d9476815",
}
# Huang et al., "MetaTool" (2024), MIT licence. Language models wrote the queries.
TOOLS_URL = (
    "https://raw.githubusercontent.com/HowieHwong/MetaTool/"
    "35e81bb7576826e980c80fed8f8c0a2b4a1e6fbb/dataset/"
)
TOOLS = {
    "data/all_clean_data.csv": "cf2eb0474396677530931def51012da4e88f9f34f655332f04177b2054101baf",
    "plugin_des.json": "c446ade5acfb8e16c477124250665021e63b11bf6cb232db04fc9ba6bed0389a",
}
TEAMS = 8
LAST_WORDS = 25
MOVE_AFTER = 4000
MOVED_LENGTH = 7000
KEYS: dict[str, dict[str, float]] = {
    "clicks": {"click_if_right": 0.5, "click_if_wrong": 0.05},
    "scenarios": {"click_if_right": 0.5, "click_if_wrong": 0.05},
    "broad": {"click_if_right": 0.5, "click_if_wrong": 0.05},
    "corrected": {"corrections": 1},
    "moved_corrected": {"corrections": 1},
}


def fetch(url: str, digest: str, path: str) -> Path:
    """A public file, downloaded unless it lies at this path in the data folder."""
    target = Path(os.environ.get("NLBANDIT_DATA") or cache_folder(), path)
    return Path(pooch.retrieve(url, digest, target.name, target.parent))


@cache
def topics() -> Dataset:
    return load_dataset(Config(dataset="banking77"))


def regrouped(teams: np.ndarray, source: str) -> Dataset:
    """Banking77, with topic i of the sorted names sent to team `teams[i]`."""
    team = dict(zip(sorted(topics().arms), teams, strict=True))
    return Dataset(topics().texts, [f"team {team[label]}" for label in topics().labels], source)


def dealt(n_teams: int = TEAMS, source: str = "teams") -> Dataset:
    """Banking77, with its topics dealt out to the teams like cards."""
    return regrouped(np.arange(77) % n_teams, source)


def endings() -> Dataset:
    """The last words of each IMDB review, where its verdict mostly is."""
    imdb = load_dataset(Config(dataset="imdb"))
    texts = [" ".join(text.split()[-LAST_WORDS:]) for text in imdb.texts]
    return Dataset(texts, imdb.labels, "IMDB's endings")


@cache
def models(split: str) -> Dataset:
    """What each of seven language models scored. The training files are the tuning split."""
    texts = []
    table = []
    for name, digest in SCORES.items():
        if name.endswith("train.json" if split == "tune" else "test.json"):
            path = fetch(SCORES_URL + name, digest, f"llm_scores/{name}")
            # These two hold a share of ten answers. In the others any score above 0 means right.
            shares = name.startswith(("gsm8k", "humaneval"))
            for record in json.loads(path.read_bytes()):
                texts.append(record["question"])
                scores = record["scores"].items()
                table.append({model: s if shares else int(s > 0) for model, s in scores})
    return Dataset.from_table(texts, table, f"RouterDC, {split}")


@cache
def hwu64() -> Dataset:
    """Requests to a home assistant, in 64 intents. Its three folders are pooled."""
    lines: dict[str, list[str]] = {"seq.in": [], "label": []}
    for name, digest in HWU64.items():
        path = fetch(HWU64_URL + name, digest, f"hwu64/{name}")
        lines[path.name] += path.read_text(encoding="utf-8").splitlines()
    return Dataset(lines["seq.in"], lines["label"], "HWU64")


def scenarios() -> Dataset:
    """An intent's name starts with its scenario, as in alarm_set."""
    labels = [intent.partition("_")[0] for intent in hwu64().labels]
    return Dataset(hwu64().texts, labels, "HWU64's scenarios")


def broad() -> Dataset:
    """The ten largest scenarios."""
    table = pd.DataFrame({"text": scenarios().texts, "label": scenarios().labels})
    kept = table[table.label.isin(table.label.value_counts().index[:10])]
    return Dataset(kept.text.tolist(), kept.label.tolist(), "HWU64's ten largest scenarios")


def desks() -> Dataset:
    """Six arms of ten or eleven intents each, which are dealt out like cards."""
    desk = {intent: f"team {i % 6}" for i, intent in enumerate(sorted(hwu64().arms))}
    return Dataset(hwu64().texts, [desk[intent] for intent in hwu64().labels], "HWU64 at six desks")


def tools_file(name: str) -> Path:
    return fetch(TOOLS_URL + name, TOOLS[name], f"metatool/{Path(name).name}")


@cache
def tools() -> Dataset:
    table = pd.read_csv(tools_file("data/all_clean_data.csv"))
    return Dataset(table.Query.tolist(), table.Tool.tolist(), "MetaTool")


def departments() -> Dataset:
    """Ten arms of 15 tools each. The 150 tools with the most queries are dealt out like cards."""
    table = pd.DataFrame({"text": tools().texts, "tool": tools().labels})
    common = sorted(table.tool.value_counts().index[:150])
    table["label"] = table.tool.map({tool: f"team {i % 10}" for i, tool in enumerate(common)})
    kept = table.dropna()
    return Dataset(kept.text.tolist(), kept.label.tolist(), "MetaTool in ten departments")


def arms(task: str, stream: Stream) -> dict[str, str | None]:
    """Only Tools' arms have descriptions. The other tasks' have their names alone."""
    described = json.loads(tools_file("plugin_des.json").read_bytes()) if task == "tools" else {}
    return {arm: described.get(arm) for arm in stream.arms}


@cache
def reviews() -> Dataset:
    """The same 2,000 reviews of the tuning split for every seed, since they are slow to embed."""
    part = load_stream(Config(dataset="imdb", split="tune", n_samples=2000), seed=0)
    return Dataset(part.texts, part.labels, part.source)


@cache
def recommend(split: str) -> Dataset:
    """Passing earns 0 and teaches nothing. All seeds order the same 1,500 reviews."""
    part = load_stream(Config(dataset="imdb", split=split, n_samples=1500), seed=0)
    table = [{"pass": 0, "recommend": 1 if label == "positive" else -3} for label in part.labels]
    return Dataset.from_table(part.texts, table, f"{part.source}, {split}")


def before_and_after_moving(seed: int, config: Config) -> tuple[Stream, Stream]:
    """The same texts with two sets of teams, between which three common topics have moved."""
    rng = np.random.default_rng(seed)
    before = rng.permutation(len(topics().arms)) % TEAMS
    _, counts = np.unique(topics().labels, return_counts=True)
    movers = rng.choice(np.argsort(-counts, kind="stable")[:20], 3, replace=False)
    after = before.copy()
    after[movers] = (before[movers] + rng.integers(1, TEAMS, 3)) % TEAMS
    old, new = (draw_stream(regrouped(teams, "moved"), config, seed) for teams in (before, after))
    return old, new


def moved(seed: int, config: Config) -> tuple[Stream, np.ndarray]:
    """A stream in which three common topics change team, and which of its texts are theirs."""
    tuning = config.split == "tune"
    # The report split is 331 texts short of the stream's length, so it draws on all of Banking77.
    config = config if tuning else config.replace(split="all", n_samples=MOVED_LENGTH)
    old, new = before_and_after_moving(seed, config)
    cut = len(old) * MOVE_AFTER // MOVED_LENGTH
    # One fingerprint for all seeds, or a result folder would take each for another experiment.
    labels = old.labels[:cut] + new.labels[cut:]
    stream = replace(old, labels=labels, fingerprint=topics().fingerprint)
    return stream, np.array(old.labels) != new.labels


def stream(task: str, seed: int, split: str = "report", **keys: int) -> Stream:
    config = Config(dataset="banking77", split=split, **KEYS.get(task, {}), **keys)
    if task.startswith("moved"):
        return moved(seed, config)[0]
    if task == "recommend":
        return draw_stream(recommend(split), Config(dataset=task, split="all"), seed)
    if task == "reviews":
        return load_stream(config.replace(dataset="imdb"), seed)
    for data in (hwu64, tools, scenarios, broad, desks, departments):
        if task == data.__name__:
            return draw_stream(data(), config.replace(dataset=task), seed)
    if task == "imdb":
        return draw_stream(reviews(), Config(dataset=task, split="all"), seed)
    if task in ("models", "models_x100"):
        data = models(split)
        if task == "models_x100":
            table = [{arm: 100 * r - 300 for arm, r in row.items()} for row in data.table or ()]
            data = Dataset.from_table(data.texts, table, data.source)
        return draw_stream(data, Config(dataset=task, split="all"), seed)
    if task == "teams":
        return draw_stream(dealt(), config, seed)
    if task == "uneven":  # 20 teams, of one topic to a dozen
        sizes = [12, 10, 8, 7, 6, 5, 4, 4, 3, 3, 3, 2, 2, 2, 1, 1, 1, 1, 1, 1]
        teams = np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
        return draw_stream(regrouped(teams, task), config, seed)
    return draw_stream(topics(), config, seed)


def write_csv(path: Path, texts: list[str], labels: list[str]) -> None:
    table = pd.DataFrame({"text": texts, "label": labels})
    write_whole(path, table.to_csv(index=False).encode())


def write(folder: Path) -> None:
    tasks = {"endings": endings(), "teams": dealt(), "desks": desks(), "four_teams": dealt(4)}
    for name, data in tasks.items():
        write_csv(folder / f"{name}.csv", data.texts, data.labels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write(parser.parse_args().folder)
