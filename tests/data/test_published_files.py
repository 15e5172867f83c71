"""Files as data sets are published: no header, bare quotes, nested records, lists and scores."""

import csv
import gzip
import json
import re
import warnings
import zipfile

import datasets
import openpyxl
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

from nlbandit import BanditError, Config
from nlbandit.data import load_dataset
from nlbandit.data.readers import limits

pytestmark = pytest.mark.filterwarnings("ignore:.*took the texts")

TEXTS = [
    "I was charged twice this month",
    "My parcel has not come",
    "Why is there a fee on my invoice",
    "The box was left in the rain",
]
LABELS = ["billing", "delivery"] * 2
RECORDS = [{"text": text, "intent": label} for text, label in zip(TEXTS, LABELS, strict=True)]
SCORES = [{"Small": s, "large": 0.5} for s in (0.25, 0.75, -1, 100)]


@pytest.fixture
def read(tmp_path):
    def read(name, content=None, **values):
        if content is not None:
            (tmp_path / name).write_text(content, encoding="utf-8")
        return load_dataset(Config(dataset=tmp_path / name, **values))

    return read


def lines(form, *columns):
    return "".join(form.format(*row) + "\n" for row in zip(*columns, strict=True))


def jsonl(**columns):
    return pd.DataFrame({"text": TEXTS, **columns}).to_json(orient="records", lines=True)


@pytest.mark.parametrize(
    "texts",
    [
        ['"Refund now" is all it said', TEXTS[1], 'A monitor, size 27"', TEXTS[3]],
        ['"Final notice, it says, but I paid', *TEXTS[1:]],
        ['"Final notice, it says', TEXTS[1], 'A monitor, size 27"', TEXTS[3]],  # valid as one cell
    ],
)
@pytest.mark.parametrize(("header", "form"), [("text\tlabel\n", "{0}\t{1}"), ("", "{1}\t{0}")])
def test_in_a_tsv_a_quote_may_be_only_a_character(read, texts, header, form):
    found = read("t.tsv", header + lines(form, texts, LABELS))
    assert (found.texts, found.labels) == (texts, LABELS)


@pytest.mark.parametrize("first", ['"Refund now" is all it said', "One\tand two", "One\nand two"])
@pytest.mark.parametrize("header", [True, False])
def test_in_a_tsv_from_pandas_quotes_enclose_cells(read, first, header):
    table = pd.DataFrame({"text": [first, *TEXTS[1:]], "label": LABELS})
    assert read("t.tsv", table.to_csv(sep="\t", index=False, header=header)).texts[0] == first


def test_without_a_header_columns_go_by_position(read):
    # The first label, 3, is neither the name of a column nor seen again.
    content = lines('"{}","A title of some length {}","{}"', "3121", "abcd", TEXTS)
    found = read("t.csv", content, text_column=3, label_column=1)
    assert (found.texts, found.labels) == (TEXTS, list("3121"))
    with pytest.raises(BanditError, match=r"1 \('3'\), 2 \('A title.*3 \('I was"):
        read("t.csv")
    assert (
        read("t.csv", "text,label\n" + lines("{},{}", TEXTS, LABELS), text_column=1).texts == TEXTS
    )


def test_a_first_label_that_is_a_usual_column_name_is_still_data(read):
    found = read("t.csv", lines("{},{}", ["question", "order"] * 2, TEXTS))
    assert (found.texts, found.arms) == (TEXTS, ["order", "question"])


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("piece", ["Well, it broke. ", 'It said "no"; well, fine.\n'])
def test_a_long_first_cell(read, delimiter, header, piece):
    table = pd.DataFrame({"text": [piece * 3000 + "End", *TEXTS[1:]], "label": LABELS})
    found = read("t.csv", table.to_csv(sep=delimiter, index=False, header=header))
    assert (found.texts, found.labels) == (table.text.tolist(), LABELS)


def test_without_a_header_rows_equal_to_the_first_are_data(read):
    order = [0, 1, 0, 2, 3, 0]
    texts = [TEXTS[i] for i in order]
    labels = [LABELS[i] for i in order]
    found = read("t.csv", lines("{},{}", texts, labels))
    assert (found.texts, found.labels) == (texts, labels)


def test_a_header_that_comes_again_is_left_out_and_a_guessed_one_with_a_warning(read):
    rows = lines("{},{}", TEXTS, LABELS)
    assert read("t.csv", f"text,label\n{rows}" * 2).labels == LABELS * 2
    with pytest.warns(UserWarning, match="for a header, and left out 1 equal to it"):
        assert read("t.csv", f"Nachricht,Team\n{rows}" * 2).labels == LABELS * 2


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(
    "texts",
    [
        ['"Unpaid" it says', 'It is gone; or, as\tthey say, "sent"', "It's late; so", TEXTS[3]],
        ["It's not what I ordered", *TEXTS[1:]],
        ["Two lines\nof text", *TEXTS[1:]],
        TEXTS,
    ],
    ids=range(4),
)
def test_single_quotes_may_enclose_cells(read, delimiter, quoting, texts):
    table = pd.DataFrame({"label": LABELS, "text": texts})
    content = table.to_csv(sep=delimiter, quotechar="'", quoting=quoting, index=False, header=False)
    found = read("t.csv", content)
    assert (found.texts, found.labels) == (texts, LABELS)


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize(
    "texts",
    [
        ["'Refund now'", *TEXTS[1:]],
        ["'tis a fee too many", "The parcel is at my parents'", *TEXTS[2:]],  # valid as one cell
        ["It said, 'paid', twice", *TEXTS[1:]],
    ],
    ids=range(3),
)
def test_apostrophes_at_the_ends_of_texts_are_only_characters(read, delimiter, texts):
    table = pd.DataFrame({"text": texts, "label": LABELS})
    assert read("t.csv", table.to_csv(sep=delimiter, index=False)).texts == texts


@pytest.mark.parametrize("separator", [",", ", ", ";", "|"])
@pytest.mark.parametrize(("a", "b"), [("0", "2"), ("billing", "delivery")])
def test_joined_labels_are_split_where_their_parts_are_labels_too(read, separator, a, b):
    labels = [a + separator + b, a, b, "Travel, air"] + [a, b] * 2
    with pytest.warns(UserWarning, match="as several labels, in 1 rows.*Not split.*Travel, air"):
        found = read("t.tsv", lines("{}\t{}\tk{}", TEXTS * 2, labels, range(8)))
    assert found.arms == [a, b, "Travel, air"]
    assert found.table[:4] == [{a: 1, b: 1}, {a: 1}, {b: 1}, {"Travel, air": 1}]


def test_a_class_number_that_never_stands_alone_is_split_off_too(read):
    with pytest.warns(UserWarning, match="in 2 rows"):
        assert read("t.jsonl", jsonl(label=["0", "1", "0,1", "1,16"])).arms == ["0", "1", "16"]


def test_joined_labels_need_not_all_occur_alone(read):
    labels = ["budget,taxes", "health,taxes", "budget,health", "taxes", "Travel, air"]
    with pytest.warns(UserWarning, match="in 3 rows.*Travel, air"):
        found = read("t.tsv", "text\tlabel\n" + lines("{}\t{}", "abcde", labels))
    assert found.arms == ["budget", "health", "taxes", "Travel, air"]
    assert found.table[2] == {"budget": 1, "health": 1}


@pytest.mark.parametrize(
    "labels",
    [
        ["Travel, air", "Travel", "Travel, rail", "Food"],
        ["Travel, air", "Travel", "Freight, air", "Freight, rail"],
        ["4", "4,5", "5", "3,5"],
    ],
)
def test_a_comma_may_be_part_of_a_label(read, labels):
    assert read("t.jsonl", jsonl(label=labels)).labels == labels


@pytest.mark.parametrize("orient", ["dict", "index", "split", "list"])
@pytest.mark.parametrize("index", [[9, 10, 2, 0], list("abcd")], ids=["numbers", "names"])
@pytest.mark.parametrize("labels", [LABELS, [[label] for label in LABELS]], ids=["one", "lists"])
def test_json_in_each_layout_of_pandas(read, orient, index, labels):
    table = pd.DataFrame({"shop": list("aabb"), "text": TEXTS, "label": labels}, index=index)
    document = json.dumps(table.to_dict(orient))
    for content in (document, f'{{"version": 2, "train": {document}}}'):
        found = read("t.json", content)
        assert (found.texts, found.labels) == (TEXTS, LABELS)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ([True, False, True, False], [True, True, False, True]),
        ([True, False, True, False], [True] * 4),
        ([1, 0, 1, 0], [1, 1, 0, 1]),
        ([0.1, 0.2, 0.3, 0.4], [0.9, 0.8, 0.7, 0.6]),
    ],
)
def test_a_column_per_model_gets_an_error_whose_advice_works(read, small, large):
    table = pd.DataFrame({"id": range(4), "prompt": TEXTS, "s-7b": small, "l, 70b": large})
    with pytest.raises(BanditError, match="set reward_columns=") as error:
        read("t.csv", table.to_csv(index=False))
    advice = re.search(r"reward_columns=(\[.*?])", str(error.value))[1]
    found = read("t.csv", reward_columns=advice)
    assert (found.texts, found.table[1]) == (TEXTS, {"s-7b": small[1], "l, 70b": large[1]})


@pytest.mark.parametrize("name", ["prompt", "query"])
def test_prompt_and_query_name_the_texts_unless_another_column_is_likelier(read, name):
    def texts(**columns):
        return read("t.csv", pd.DataFrame(columns).assign(label=LABELS).to_csv(index=False)).texts

    assert texts(answer=TEXTS[::-1], **{name: TEXTS}) == TEXTS
    assert texts(question=TEXTS, **{name: TEXTS[::-1]}) == TEXTS
    assert texts(tweet=TEXTS, **{name: "NO_QUERY"}) == TEXTS


def test_fasttext(read):
    content = lines("__label__{} {}", LABELS, TEXTS)
    assert (read("t.txt", content).texts, read("t.txt").labels) == (TEXTS, LABELS)
    both = read("t.txt", content + "__label__billing __label__delivery Late, and dear\n")
    assert (both.texts[4], both.table[4]) == ("Late, and dear", {"billing": 1, "delivery": 1})


@pytest.mark.parametrize(
    "document",
    [
        {"version": 2, "export": {"examples": RECORDS, "synonyms": [], "rules": [{"name": "a"}]}},
        {"test": RECORDS[::-1] * 2, "train": RECORDS},
        {"classes": {"name": LABELS[:2], "example": TEXTS[:2]}, "examples": RECORDS},
        {"old": {"by": "Ann", "rows": []}, "new": {"by": "Bo", "rows": RECORDS}},
        {"val": [], "train": list(zip(TEXTS, LABELS, strict=True))},
    ],
)
def test_records_under_a_key(read, document):
    found = read("t.json", json.dumps(document))
    assert (found.texts, found.labels) == (TEXTS, LABELS)


@pytest.mark.parametrize("key", ["label", "labels"])
def test_each_arm_in_a_list_earns_one(read, tmp_path, key):
    lists = [["billing"], ["delivery"], ["Billing ", "delivery"], ["billing"]]
    table = pd.DataFrame({"text": TEXTS, key: lists, "shop": list("abab")})
    table.to_parquet(tmp_path / "t.parquet")
    from_numpy = pd.read_parquet(tmp_path / "t.parquet").to_csv()
    for file in [("t.parquet",), ("t.jsonl", jsonl(**{key: lists})), ("t.csv", from_numpy)]:
        assert read(*file).arms == ["billing", "delivery"]
        assert read(*file).table[1:3] == [{"delivery": 1}, {"billing": 1, "delivery": 1}]


def test_an_object_of_scores_is_a_table_of_rewards(read):
    one_hot = [{"billing": float(i == 0), "delivery": float(i == 1)} for i in (0, 1, 0, 1)]
    assert read("t.jsonl", jsonl(cats=one_hot)).labels == LABELS
    found = read("t.jsonl", jsonl(scores=SCORES, cluster_id=[0, 1, 1, 0]))
    assert (found.arms, found.table) == (["large", "Small"], SCORES)
    assert read("t.csv", pd.DataFrame({"text": TEXTS, "scores": SCORES}).to_csv()).table == SCORES
    assert read("t.jsonl", jsonl(scores=SCORES[::-1])).fingerprint != found.fingerprint


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_reward_columns(read, style):
    table = pd.DataFrame(SCORES).assign(prompt=TEXTS, label=LABELS)
    content = "Scores\n\n" + table.to_csv(index=False, **style)
    assert read("t.csv", content, reward_columns="[Small, large]").table == SCORES
    bare = read("t.csv", table.to_csv(index=False, header=False, **style), reward_columns=[1, 2])
    assert (bare.texts, bare.table[0]) == (TEXTS, {"1": 0.25, "2": 0.5})


def test_scores_by_numbered_arms(read):
    assert read("t.csv", 'text,scores\nx,"{0: 0.5, 1: 2}"\n').table == [{"0": 0.5, "1": 2}]


LOG = "text,arm,reward\n" + lines("{},{},{}", TEXTS, LABELS, "1001")
AB = {"reward_columns": ["a", "b"]}


@pytest.mark.parametrize(
    ("name", "content", "values", "message"),
    [
        ("t.csv", LOG, {}, "log of choices"),
        ("t.json", json.dumps({"dev": RECORDS, "test": RECORDS}), {}, "'dev', 'test' all hold"),
        ("t.json", '{"version": 2}', {}, "no list of records"),
        ("t.json", json.dumps({"text": TEXTS, "label": LABELS[:3]}), {}, "of equal length"),
        ("t.jsonl", jsonl(label=[{"name": a} for a in LABELS]), {}, "1 different labels"),
        ("t.jsonl", jsonl(label=[{"id": 1, "name": "x"}] * 4), {}, "row 1 has 'x' for 'name'"),
        ("t.jsonl", jsonl(label=[[{"a": 1}]] * 4), {}, "row 1 .* not a list of labels"),
        ("t.jsonl", jsonl(label=[[0, 1], [1, 0]] * 2), {}, "name no arms"),
        ("t.jsonl", jsonl(scores=[*SCORES[:3], {"large": 1}]), {}, "row 4 has no reward for 'Sm"),
        ("t.jsonl", jsonl(quality=SCORES, cluster=[0, 1, 1, 0]), {}, "set label_column"),
        ("t.jsonl", jsonl(text=[["a"]] * 4, label=LABELS), {}, "row 1 has no text"),
        ("t.csv", "text,a,b\nx,1,0\ny,,1\n", AB, "row 3 has '' for 'a'"),
        ("t.csv", "text,a,b\nx,1,nan\ny,0,1\n", AB, "row 2 has 'nan' for 'b'"),
        ("t.csv", 'text,a,b\nx,1,"1,500"\ny,0,1\n', AB, "row 2 has '1,500'"),
        ("t.csv", "text,a,b\nx,1,0\ny,1,1\nTotal,2,1\n", AB, "'Total', sums up"),
        ("t.csv", "text,a,c\nx,1,0\ny,0,1\n", AB, "reward_columns is 'b', but"),
        ("t.csv", LOG, AB | {"label_column": "arm"}, "not both"),
    ],
    ids=range(17),
)
def test_what_cannot_be_read_rightly_is_refused(read, name, content, values, message):
    with pytest.raises(BanditError, match=message):
        read(name, content, **values)


def test_a_guess_is_announced_and_a_choice_is_not(read):
    with pytest.warns(UserWarning, match="from 'text' and the labels from 'team': 4 rows, 2 arms"):
        read("t.jsonl", jsonl(team=LABELS))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert read("t.csv", LOG, label_column="arm").labels == LABELS
        read("t.jsonl", jsonl(label=LABELS))


def test_parquet_from_datasets_has_its_class_names(read, tmp_path):
    names = datasets.ClassLabel(names=["delivery", "billing"])
    for labels, feature in [([1, 0, 1, 0], names), ([[1], [0], [1], [0]], datasets.List(names))]:
        rows = datasets.Dataset.from_dict({"text": TEXTS, "label": labels})
        rows.cast_column("label", feature).to_parquet(tmp_path / "t.parquet")
        assert read("t.parquet").labels == LABELS


def test_a_hub_data_set_takes_a_configuration(tmp_path, monkeypatch):
    def hub(path, name, **_):
        return datasets.Dataset.from_dict({"text": ["a", "b"], "label": [path, name]})

    monkeypatch.setenv("NLBANDIT_CACHE", str(tmp_path))
    monkeypatch.setattr(datasets, "load_dataset", hub)
    for name in ("de", "en"):
        assert load_dataset(Config(dataset=f"some/set:{name}")).labels == ["some/set", name]


def test_a_folder_is_read_as_it_is_now(tmp_path, monkeypatch):
    for project, labels in [("a", LABELS), ("b", LABELS[::-1]), ("a", list("xyxy"))]:
        (tmp_path / project / "data").mkdir(parents=True, exist_ok=True)
        (tmp_path / project / "data" / "train.jsonl").write_text(jsonl(label=labels))
        monkeypatch.chdir(tmp_path / project)
        assert load_dataset(Config(dataset="data")).labels == labels


def write_all(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        (["billing.csv", "staff_training.csv", "test_drives.csv"], ["README.txt", ".old/a.csv"]),
        (["billing.csv", "license_requests.csv", "readme_bugs.csv"], ["LICENSE.txt"]),
        (["billing.csv", "training.csv"], []),
        (["train_a.csv", "train_b.csv"], ["notes.csv", "test.csv"]),
        (["train.csv"], ["test.csv", "sample_submission.csv"]),
        (["shop_train.csv"], ["shop_dev.csv", "shop_test.csv"]),
        (["data/train-0.csv", "data/train-1.csv"], ["data/test-0.csv"]),
        (["train/a.csv", "train/b.csv"], ["validation/a.csv"]),
    ],
)
def test_a_folder_gives_its_train_split_or_else_all_its_files(read, tmp_path, wanted, others):
    write_all(tmp_path, {name: f"text,label\n{name},a\n{name},b\n" for name in wanted + others})
    assert read("").texts[::2] == wanted


def test_no_table_of_a_folder_is_left_out_without_a_word(read, tmp_path):
    write_all(
        tmp_path, dict.fromkeys(["part.csv", "test.csv", "x.arrow"], "text,label\na,x\nb,y\n")
    )
    with pytest.raises(BanditError, match=r"unclear.*'part.csv', 'test.csv'"):
        read("")
    write_all(tmp_path, {"train.csv": "text,label\na,x\nb,y\n"})
    with pytest.warns(UserWarning, match=r"left out \['part.csv', 'test.csv', 'x.arrow']"):
        read("")


def test_the_files_of_a_folder_are_read_as_each_is_alone(read, tmp_path):
    write_all(tmp_path, {"a.csv": "text,label\nx,1.1\ny,1.10\n"})
    assert read("").labels == ["1.1", "1.10"]
    (tmp_path / "b.tsv.gz").write_bytes(gzip.compress(b"Label\tid\tText\n2.0\t1\t007\n"))
    assert (read("").texts, read("").labels) == (["x", "y", "007"], ["1.1", "1.10", "2.0"])
    write_all(tmp_path, {"c.csv": "name,price\nTea,2\n"})
    with pytest.raises(BanditError, match=r"c\.csv: its header differs from that of a\.csv"):
        read("")


@pytest.mark.parametrize("scores", [[6, 9, 9, 6] * 2, [i / 10 for i in range(8)]])
def test_a_row_per_text_and_model_gets_an_error_whose_advice_works(read, scores):
    texts = [text for text in TEXTS for _ in range(2)]
    table = pd.DataFrame({"question": texts, "model": ["small", "large"] * 4, "score": scores})
    with pytest.raises(BanditError, match="a row for each text and model") as error:
        read("t.csv", table.to_csv(index=False))
    reshaped = eval(re.search(r"table\.pivot\(.*?\)", str(error.value))[0])
    found = read("t.csv", reshaped.to_csv(), reward_columns=["small", "large"])
    assert found.table[found.texts.index(TEXTS[0])] == {"small": scores[0], "large": scores[1]}


def test_texts_that_repeat_with_their_label_are_not_a_row_per_model(read):
    table = pd.DataFrame({"text": TEXTS * 2, "team": LABELS * 2, "hours": [*"1234567", "7.5"]})
    assert read("t.csv", table.to_csv(index=False)).labels == LABELS * 2


def test_hidden_sheets_are_skipped(read, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx", engine="openpyxl") as book:
        pd.DataFrame(RECORDS[::-1] * 2).to_excel(book, sheet_name="old")
        pd.DataFrame(RECORDS).to_excel(book, sheet_name="new")
        book.sheets["old"].sheet_state = "hidden"
    assert read("t.xlsx").texts == TEXTS


def test_the_limit_holds_for_the_unpacked_size(read, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000_000)
    table = pd.DataFrame({"text": ["a" * 30_000] * 40, "label": LABELS * 10})
    table.to_parquet(tmp_path / "repeated.parquet")
    table.astype("category").to_parquet(tmp_path / "categories.parquet")
    table.to_excel(tmp_path / "repeated.xlsx")
    plain = pyarrow.Table.from_pandas(table)
    pyarrow.parquet.write_table(plain, tmp_path / "packed.parquet", use_dictionary=False)
    with zipfile.ZipFile(tmp_path / "packed.ods", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("content.xml", " " * 2_000_000)
    with zipfile.ZipFile(tmp_path / "repeated.ods", "w") as book:
        row = '<table:table-row table:number-rows-repeated="50000"><table:table-cell value-type="">'
        book.writestr("content.xml", row + "a" * 100)
    with zipfile.ZipFile(tmp_path / "shared.xlsx", "w") as book:  # as Excel stores a repeated text
        book.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'a' * 30_000}</t></si></sst>")
        book.writestr("xl/worksheets/sheet1.xml", '<c t="s"><v>0</v></c>' * 40)
    table.to_csv(tmp_path / "packed.csv.gz")
    for name in [path.name for path in tmp_path.iterdir()]:
        assert (tmp_path / name).stat().st_size < 200_000
        with pytest.raises(BanditError, match="The limit is 1,000,000"):
            read(name)


def test_what_memory_cannot_hold_is_refused(read, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 1_000_000)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ5000"] = "far apart"
    book.save(tmp_path / "t.xlsx")
    for file in [("t.xlsx",), ("t.csv", "text,label\n" + "a,x\nb,y\n" * 10_000)]:
        with pytest.raises(BanditError, match="GB are free"):
            read(*file)
