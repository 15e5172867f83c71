"""`auto` on the same sentences in five languages, behind boilerplate, and with emoji.

make languages
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.tasks import fetch
from nlbandit import Config, NeuralLinear, simulate
from nlbandit.data import Dataset, draw_stream
from nlbandit.encoder import CachedEncoder
from nlbandit_service.text.views import ViewsEncoder

# Adelani et al., "SIB-200" (2023). Its sentences are from FLORES-200, CC BY-SA 4.0.
URL = (
    "https://raw.githubusercontent.com/dadelani/sib-200/"
    "593cea88519930f776c1a4a1980b6a35b39dca57/data/annotated/"
)
FILES = {
    "deu_Latn/dev.tsv": "809f5772264d1504f9ff70458514620eaf04aca0a817e01c181a6ba89b2f6ef6",
    "deu_Latn/test.tsv": "c7709a01e81725fd929145787fec51426e3c76be4125b2113b0dfecde9da4b39",
    "deu_Latn/train.tsv": "2c336ae7b65365a2e5c139fdf768c7f229b2faf76678cf0c450d563eecc93a2b",
    "eng_Latn/dev.tsv": "48fe23ed3c66e6978c6cdeff3f661ab9ea6451001d967e23d94796b009777181",
    "eng_Latn/test.tsv": "fd7012f846f5a8caead1e7419023d64a28351893f3d9c7ebcde4c5481ca5d326",
    "eng_Latn/train.tsv": "056c2989673d0724cb27edb0d9ee5c6305b2548c17f9fd8f2092f40c98ac0156",
    "jpn_Jpan/dev.tsv": "ee3e5718a6c241280a9fc9d7e3d4fc604023dcd66790063be8f82db2ce926ace",
    "jpn_Jpan/test.tsv": "ced64e76311d1e0e4f1d970b98f907daed78abe471a792da58301fb489a07962",
    "jpn_Jpan/train.tsv": "26ee8f4522cbc9ebed26e51818df33171646e54160c40c3388ddcf10d2145df6",
    "hin_Deva/dev.tsv": "fb0a429bf9957ac8386f53a987e816fba025d9e496bf590a4d1a40f7df242709",
    "hin_Deva/test.tsv": "cf0fa55bb3ed7a146798fa22e6350eae49ae0fb96126e9d84726628b406b55c6",
    "hin_Deva/train.tsv": "2cd00a2b1d0f3259a3ed5a7c349f91f8eb73d23e06001b51486b37d684e8fe47",
    "swh_Latn/dev.tsv": "b8dfce0f80e7fd5b94a1fdc224fe4bbac6d237061d4a75ec4bb311d8493b3add",
    "swh_Latn/test.tsv": "008e4ff2441c46d6fc92714658dedb2c185bafe06cb914e03342734a3a2c8288",
    "swh_Latn/train.tsv": "80eb1a48a96e895bed890ee2fcdd17ef776dbc330021e601fbf978711b850b01",
}
LANGUAGES = {"eng_Latn": "English", "deu_Latn": "German", "jpn_Jpan": "Japanese"}
LANGUAGES |= {"hin_Deva": "Hindi", "swh_Latn": "Swahili"}
MIXED = ["English", "German", "Japanese"]
CONFIGS = [Config.load("auto"), Config.load(Path(__file__).with_name("english_only.yaml"))]
NOTICE = 6 * (
    "This message comes from outside the company and may hold confidential information. "
    "If it was not meant for you, delete it and tell the sender. "
)  # 150 words
FOOTER = 6 * (
    " Sent through the help centre, which is open on weekdays from nine to five."
    " Please quote your customer number whenever you write to us again."
)
SETTLED = 200  # texts


def datasets() -> dict[str, Dataset]:
    """One for each language, and one that has each sentence in one of three languages."""
    tables = []
    for name, digest in FILES.items():
        table = pd.read_csv(fetch(URL + name, digest, f"sib200/{name}"), sep="\t")
        tables.append(table.assign(language=LANGUAGES[name.partition("/")[0]]))
    texts = pd.concat(tables).pivot(index=["index_id", "category"], columns="language")["text"]
    rng = np.random.default_rng(0)
    texts["Mixed"] = [row[rng.integers(len(MIXED))] for row in texts[MIXED].values]
    topics = texts.index.get_level_values("category").tolist()
    return {name: Dataset(texts[name].tolist(), topics, f"SIB-200, {name}") for name in texts}


def variations(english: Dataset) -> dict[str, Dataset]:
    """The English sentences in boilerplate, and with an emoji that alone tells the right arm."""
    noticed = [NOTICE + text for text in english.texts]
    liked = [f"{text} {emoji}" for text in english.texts[::4] for emoji in "👍👎"]
    return {
        "Notice": Dataset(noticed, english.labels, "notice"),
        "Notice and footer": Dataset([text + FOOTER for text in noticed], english.labels, "both"),
        "Emoji": Dataset(liked, ["team 0", "team 1"] * (len(liked) // 2), "emoji"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("figures/local/languages"))
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    data = datasets()
    all_texts = [text for language in LANGUAGES.values() for text in data[language].texts]
    varied = variations(data["English"])
    all_texts += varied["Emoji"].texts
    rows = []
    for config in CONFIGS:
        encoder = CachedEncoder(ViewsEncoder(config), all_texts)
        chosen = data | varied if config.name == "auto" else data
        for kind, dataset in chosen.items():
            for seed in range(args.seeds):
                stream = draw_stream(dataset, Config(dataset="sib200", split="all"), seed)
                run = simulate(NeuralLinear(stream.arms, config, seed, encoder=encoder), stream)
                settled = run.steps.reward[SETTLED:].mean()
                rows.append((kind, config.name, seed, run.avg_reward, settled))
                print(*rows[-1], flush=True)
    args.out.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame(rows, columns=["texts", "name", "seed", "avg_reward", "settled"])
    table.round(4).to_csv(args.out / "runs.csv", index=False)


if __name__ == "__main__":
    main()
