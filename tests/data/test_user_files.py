import pandas as pd
import pytest

from nlbandit import BanditError, Config
from nlbandit.data import load_dataset
from nlbandit.data.readers import limits

TEXTS = [
    "Le café était froid, et très cher; c’est décevant",
    'She said "hello"\nand then left the shop',
    "NA",
    "007",
    "Où est passé mon colis ? Déjà payé 20 € pour ça",
    "null",
]
LABELS = ["Café", "NA", "007", "null", "Café", "007"]
CLEAN = pd.DataFrame({"text": TEXTS, "label": LABELS})
CSV = CLEAN.to_csv(index=False, lineterminator="\n")


def read(path, content=None, **values):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    dataset = load_dataset(Config(dataset=path, **values))
    return dataset.texts, dataset.labels


@pytest.mark.parametrize(
    ("name", "content"),
    {
        "clean.csv": CSV,
        "tabs.tsv": CLEAN.to_csv(index=False, sep="\t"),
        "semicolons.csv": CLEAN.to_csv(index=False, sep=";"),
        "hint.csv": "sep=;\n" + CLEAN.to_csv(index=False, sep=";"),
        "mark.csv": CSV.encode("utf-8-sig"),
        "utf16.csv": CSV.encode("utf-16"),
        "windows.CSV": CSV.replace("\n", "\r\n").encode("cp1252"),
        "title.csv": "Support export\nExported,2024-05-01\n\n" + CSV,
        "empty_rows.csv": CSV.replace("\nNA,", "\n\n,\nNA,") + "\n\n",
        "some_trailing_commas.csv": CSV.replace("NA,007", "NA,007,"),
        "header.csv": CSV.replace("text,label", " TEXT , Label "),
        "labels.csv": CSV.replace("ça,Café", "ça, CAFÉ "),
        "index.csv": CLEAN.assign(priority=list("ababab")).to_csv(),
        "lines.jsonl": CLEAN.to_json(orient="records", lines=True),
        "array.json": CLEAN.to_json(orient="records", indent=2),
        "table.parquet": CLEAN.to_parquet(),
    }.items(),
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, name, content):
    assert read(tmp_path / name, content) == (TEXTS, LABELS)


@pytest.mark.parametrize("code", ["+AGEAYgBj-", "~{0123~}"], ids=["as in UTF-7", "as in HZ"])
def test_a_plain_ascii_file_keeps_its_texts(tmp_path, code):
    texts = [f"My voucher code {code} is refused at the till", "The parcel has not moved"]
    assert read(tmp_path / "t.csv", "text,label\n{},a\n{},b\n".format(*texts))[0] == texts


def test_a_workbook_with_a_cover_sheet_and_an_offset_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Notes": ["Exported in May"]}).to_excel(book, sheet_name="cover", index=False)
        CLEAN.to_excel(book, sheet_name="data", startrow=2, startcol=1, index=False)
    assert read(tmp_path / "book.xlsx") == (TEXTS, LABELS)


def test_labels_of_any_type_and_rows_that_lack_something(tmp_path):
    table = pd.DataFrame({"text": ["a", "b", "c", None], "label": [1, 20, None, 1]})
    table.to_parquet(tmp_path / "t.parquet")
    with pytest.warns(UserWarning, match="left out 2 of 4 rows"):
        assert read(tmp_path / "t.parquet") == (["a", "b"], ["1", "20"])
    lines = '{"text": "a", "label": true}\n{"label": false, "text": 5}'
    assert read(tmp_path / "t.jsonl", lines) == (["a", "5"], ["True", "False"])


def test_columns_are_found_by_their_content_unless_that_is_ambiguous(tmp_path):
    texts, teams = [f"Mein Paket Nummer {i} fehlt" for i in range(8)], ["Versand", "Kasse"] * 4
    table = pd.DataFrame({"Nr": range(8), "Team": teams, "Nachricht": texts})
    assert read(tmp_path / "t.csv", table.to_csv(index=False)) == (texts, teams)
    assert read(tmp_path / "t.csv", table.to_csv(index=False, header=False)) == (texts, teams)
    with pytest.raises(BanditError, match=r"set label_column.*'Nr'.*'Team'.*'Nachricht'.*'Eile'"):
        read(tmp_path / "t.csv", table.assign(Eile=list("aabbaabb")).to_csv(index=False))
    assert read(tmp_path / "t.csv", label_column="eile") == (texts, list("aabbaabb"))
    with pytest.raises(BanditError, match="text_column is 'body', but its columns are"):
        read(tmp_path / "t.csv", text_column="body")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "no rows"),
        ("t.tsv", "", "no rows"),
        ("t.csv", "text,label\n", "no rows"),
        ("t.csv", "text,label\n,x\n,y\n", "column 'text' is empty"),
        ("t.csv", "id,text\n" + "".join(f"{i},a\n" for i in range(20)), "set label_column"),
        ("t.csv", "text,label\na,x\nb,x\n", "1 different labels"),
        ("t.csv", "text,label\na,x\nhello, there,y\nc,y\n", "row 3 has more cells"),
        ("t.csv", "label|text|\nx|a|\ny|paid | unpaid|\ny|c|\n", "row 3 has more cells"),
        ("t.csv", "label,text,note\nx,a,\ny,paid, unpaid,\ny,c,new\n", "row 3 has more cells"),
        ("t.csv", 'text,label\n"a,x\nb,y\nc,x\n', "quote is out of place"),
        ("t.csv", "text,label\n" + "".join(f"a,{i}\n" for i in range(1001)), "1,001 different"),
        ("t.jsonl", '{"text": "a", "label": "x"}\n{"text": ', "line 2"),
        ("t.xlsx", "not a workbook", "Cannot read"),
        ("t.pdf", "x", "must end in one of"),
        ("absent.csv", None, "There is no file"),
    ],
    ids=range(15),
)
def test_an_unusable_file_gets_a_message_that_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(BanditError, match=message):
        read(tmp_path / name, content)


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(BanditError, match="The limit is"):
        read(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1251", ["Где моя посылка? Она не пришла", "С меня дважды списали деньги за заказ"]),
        ("cp932", ["荷物がまだ届いていません", "注文の代金が二重に請求されました"]),
        ("utf-8", ["Où est passé mon colis", "Déjà payé"]),
    ],
)
def test_the_encoding_is_judged_by_texts_however_far_down_they_are(tmp_path, encoding, texts):
    texts = [f"Ticket number {row} is about a parcel" for row in range(2000)] + texts
    table = pd.DataFrame({"text": texts, "label": ["a", "b"] * 1001})
    assert read(tmp_path / "t.csv", table.to_csv(index=False).encode(encoding))[0] == texts


def test_a_title_and_a_body_are_read_together(tmp_path):
    rows = "Charged twice,See the statement.,billing\nLate,,delivery\n,No parcel yet,delivery\n"
    both = ["Charged twice\nSee the statement.", "Late", "No parcel yet"]
    path = tmp_path / "t.csv"
    with pytest.warns(UserWarning, match="from 'Subject' and 'body' and the labels from 'team'"):
        assert read(path, f"Subject,body,team\n{rows}")[0] == both
    for named in (["subject", "body"], "[subject, body]", [1, 2]):
        assert read(path, text_column=named, label_column="team")[0] == both
    assert read(path, text_column=["body", "subject"])[0][0] == "See the statement.\nCharged twice"
    assert read(path, text_column="body")[0] == ["See the statement.", "No parcel yet"]


def test_a_subject_that_repeats_is_the_label(tmp_path):
    content = "subject,body\n" + "".join(f"{'ab'[i % 2]},text {i}\n" for i in range(12))
    assert read(tmp_path / "t.csv", content)[1] == ["a", "b"] * 6


def test_each_text_knows_its_row_in_the_file(tmp_path):
    (tmp_path / "t.csv").write_text("text,label\na,x\n\nb,\nc,y\n")
    assert load_dataset(Config(dataset=tmp_path / "t.csv")).rows == [2, 5]


def test_a_cut_character_costs_only_itself(tmp_path):
    rows = [f"Mon colis n°{row} n’est pas arrivé,{'ab'[row % 2]}\n".encode() for row in range(600)]
    rows[300] = "Déjà".encode()[:-1] + b",a\n"
    texts, _ = read(tmp_path / "t.csv", b"text,label\n" + b"".join(rows))
    assert texts[299:301] == ["Mon colis n°299 n’est pas arrivé", "Déj\ufffd"]


def test_a_row_that_starts_like_an_image_is_text(tmp_path):
    texts = ["My car is late", "BMW: la voiture est très chère", "Où est passé mon colis"]
    table = pd.DataFrame({"text": texts, "label": list("aba")})
    assert read(tmp_path / "t.csv", table.to_csv(index=False).encode("cp1252"))[0] == texts


def test_a_file_with_another_separator_is_told_which_one_was_assumed(tmp_path):
    lines = [f"Sales {row} rose{' , as planned' * (row == 9)} .@up\n" for row in range(20)]
    with pytest.raises(BanditError, match="separated by ','"):
        read(tmp_path / "t.txt", "".join(lines))
