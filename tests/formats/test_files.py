import gzip
import io
import json
import uuid
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from cautious_monitor.errors import InputError
from cautious_monitor.formats.files import count_rows, folder_classes, read_rows
from cautious_monitor.records import Expected, Unreadable, validate_records

EXPECTED = Expected(dimension=2, class_count=2, class_names=("NA", "café"))
IDS = ["007", "1e3", "NA"]
EMBEDDINGS = [[0.125, -1234.5], [1.234, 2.0], [0.0, 0.001]]
PROBABILITIES = [[0.25, 0.75], [0.5, 0.5], [1.0, 0.0]]
LABELS = ["café", "NA", "1"]
RECORDS = [
    {"id": id, "embedding": embedding, "probabilities": probabilities, "label": label}
    for id, embedding, probabilities, label in zip(
        IDS, EMBEDDINGS, PROBABILITIES, LABELS, strict=True
    )
]
CSV = """id,embedding_0,embedding_1,probabilities,label
007,0.125,-1234.5,"[0.25, 0.75]",café
1e3,1.234,2,"[0.5, 0.5]",NA
NA,0,1e-3,"[1, 0]",1
"""
GERMAN_CSV = """id;embedding_0;embedding_1;probabilities;label
007;0,125;-1.234,5;"[0,25; 0,75]";café
1e3;1,234;2;[0.5, 0.5];NA
NA;0;1,0E-03;[1, 0];1
"""
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def save(folder, name, content):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def as_dicts(path, batch_rows=1024):
    batches = read_rows(path, batch_rows)
    return [r for rows in batches for r in (rows.to_pylist() if hasattr(rows, "schema") else rows)]


def validated(path, expected=EXPECTED):
    (rows,) = read_rows(path)
    return validate_records(rows, expected, with_truth=True)


def assert_clean(path):
    records, refusals = validated(path)
    assert refusals == []
    assert records.ids.to_pylist() == IDS
    np.testing.assert_array_equal(records.embeddings, np.float32(EMBEDDINGS))
    np.testing.assert_array_equal(records.probabilities, PROBABILITIES)
    assert records.truth.labels.tolist() == [1, 0, 1]
    assert [len(rows) for rows in read_rows(path, 2)] == [2, 1]


CSV_SPELLINGS = {
    "clean": CSV,
    "decimal commas": GERMAN_CSV,
    "tabs": GERMAN_CSV.replace("; ", "\0").replace(";", "\t").replace("\0", "; "),
    "byte-order mark": "\ufeff" + CSV,
    "UTF-16": CSV.encode("utf-16"),
    "UTF-16 unmarked": CSV.encode("utf-16-be"),
    "CRLF": CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "no last line end": CSV.rstrip(),
    "letter case": CSV.replace("id,embedding_0", "ID,Embedding 0").replace("label", "LABELS"),
    "blank rows": "\n" + CSV.replace("\n", "\n\n,,,,\n"),
    "title": 'Predictions\nLabel, as of the 5" run;,,\n\n' + CSV,
    "separator hint": "sep=;\n" + GERMAN_CSV,
    "padding": CSV.replace(",", " , ").replace("\n", " \n"),
    "trailing delimiter": CSV.replace("\n", ",\n"),
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CSV.splitlines())),
    "joined files": CSV.replace("NA,0,", "\ufeff" + CSV.splitlines()[0] + "\nNA,0,"),
    "zeros kept from a spreadsheet": CSV.replace("007", '="007"'),
    "numbered from 1": CSV.replace("embedding_1", "emb[2]").replace("embedding_0", "emb[1]"),
    "printed by NumPy": CSV.replace("[0.25, 0.75]", "[0.25\n 0.75]"),
    "printed by Python": CSV.replace("[1, 0]", "[np.float32(1.0), np.float32(0.0)]"),
    "printed by PostgreSQL": CSV.replace("[1, 0]", "{1,0}"),
    "Latin-1 in the title": "Données\n".encode("latin-1") + CSV.encode(),
}
JSON_SPELLINGS = {
    "clean": JSON_LINES,
    "Windows": ("\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n")).encode("utf-16-le"),
    "letter case": JSON_LINES.replace('"id"', '"ID"').replace("embedding", "Embeddings"),
    "vector as text": JSON_LINES.replace("[", '"[').replace("]", ']"'),
    "numbers as text": JSON_LINES.replace("[0.25, 0.75]", '["0.25", "0.75"]'),
    "numbered": JSON_LINES.replace('"probabilities": [1.0, 0.0]', '"prob_1": 0, "prob_0": 1'),
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
}


@pytest.mark.parametrize("spelling", CSV_SPELLINGS)
def test_csv_as_people_save_it(tmp_path, spelling):
    assert_clean(save(tmp_path, "a.CSV", CSV_SPELLINGS[spelling]))


@pytest.mark.parametrize("spelling", JSON_SPELLINGS)
def test_json_as_people_save_it(tmp_path, spelling):
    assert_clean(save(tmp_path, "a.jsonl", JSON_SPELLINGS[spelling]))


@pytest.mark.parametrize(("name", "text"), [("a.csv.gz", CSV), ("a.jsonl.gz", JSON_LINES)])
def test_gzip(tmp_path, name, text):
    assert_clean(save(tmp_path, name, gzip.compress(text.encode())))


def test_an_array_longer_than_one_read(tmp_path):
    records = [{"id": n, "text": "[{x" * 400} for n in range(2500)]
    assert as_dicts(save(tmp_path, "a.json", json.dumps(records))) == records


@pytest.mark.parametrize("vectors", ["list", "text", "numbered"])
@pytest.mark.parametrize("form", ["parquet", "arrow", "arrows"])
def test_parquet_and_arrow(tmp_path, form, vectors):
    columns = {
        "list": {"Embedding": EMBEDDINGS},
        "text": {"embedding": list(map(json.dumps, EMBEDDINGS))},
        "numbered": {f"embedding_{n}": [row[n] for row in EMBEDDINGS] for n in (1, 0)},
    }[vectors]
    labels = pa.array(LABELS).dictionary_encode()
    table = pa.table({"id": IDS, "probabilities": PROBABILITIES, "label": labels} | columns)
    path = tmp_path / f"a.{form}"
    opener = {"parquet": pq.ParquetWriter, "arrow": pa.ipc.new_file, "arrows": pa.ipc.new_stream}
    with opener[form](str(path), table.schema) as writer:
        writer.write_table(table)
    assert_clean(path)
    assert count_rows(path) == 3


def test_arrow_types_that_wrap_plain_ones(tmp_path):
    id = uuid.UUID(int=5)
    table = pa.table(
        {
            "id": pa.array([id.bytes], pa.uuid()),
            "embedding": pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([[1.0, 2.0]])),
            "probabilities": [[0.5, 0.5]],
            "label": [b"NA"],
            "timestamp": [date(1970, 1, 3)],
        }
    )
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    records, _ = validated(tmp_path / "a.arrow")
    assert records.ids.to_pylist() == [str(id)]
    assert records.embeddings.tolist() == [[1, 2]]
    assert (records.truth.labels.tolist(), records.timestamps.tolist()) == ([0], [172_800])


def test_numbered_columns_go_by_number_and_not_by_name(tmp_path):
    order = sorted(map(str, range(12)))
    text = ",".join(f"emb_{n}" for n in order) + "\n" + ",".join(order)
    assert as_dicts(save(tmp_path, "a.csv", text)) == [{"embedding": list(range(12))}]


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "arrange",
    [np.array, np.asfortranarray, lambda a: np.array(a, ">f8"), lambda a: np.array(a)[..., None]],
)
def test_npz(tmp_path, savez, arrange):
    path = tmp_path / "a.npz"
    savez(
        path,
        ids=np.array(IDS, "S"),
        embeddings=arrange(EMBEDDINGS),
        probs=PROBABILITIES,
        labels=np.array(LABELS)[:, None],
        notes=np.array({"never": "loaded"}),
    )
    assert_clean(path)
    assert [row["embedding"] for row in as_dicts(path, 2)] == EMBEDDINGS
    assert count_rows(path) == 3


def test_npz_pixels_become_image_files(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(2, 5, 4, 3), dtype=np.uint8)
    np.savez(tmp_path / "a.npz", images=pixels)
    decoded = [Image.open(io.BytesIO(row["image"])) for row in as_dicts(tmp_path / "a.npz")]
    np.testing.assert_array_equal(decoded, pixels)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"label": np.array(["a"], object)}, "'label' is pickled"),
        ({"id": [1, 2], "label": [1]}, "'id' has 2 rows, but 'label' has 1"),
        ({"embedding": np.zeros((2, 3, 4))}, r"shape \(3, 4\), expected one dimension"),
        ({"image": np.zeros((2, 3, 8, 8))}, "expected uint8"),
        ({"arr_0": [1]}, "found 'arr_0'"),
    ],
)
def test_npz_faults_are_named(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        as_dicts(tmp_path / "a.npz")


def test_image_folder(tmp_path):
    names = ["NA/b.png", "007/deep/a.JPG", "loose.png", "NA/.b.png", "NA/a.txt", "empty/a.txt"]
    for name in [*names, "__MACOSX/NA/b.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "NA/loop").symlink_to(tmp_path)
    (tmp_path / "NA/c.png").symlink_to("nowhere")
    assert as_dicts(tmp_path, 2) == [
        {"id": "007/deep/a.JPG", "image": b"007/deep/a.JPG", "label": "007"},
        {"id": "NA/b.png", "image": b"NA/b.png", "label": "NA"},
        Unreadable("cannot read NA/c.png: No such file or directory"),
        {"id": "loose.png", "image": b"loose.png", "label": None},
    ]
    assert count_rows(tmp_path) == 4
    assert folder_classes(tmp_path) == ("007", "NA")
    assert folder_classes(tmp_path / "loose.png") == ()


def test_quotes_keep_what_is_inside_them(tmp_path):
    text = 'id,text\n" a ","say ""hi"",\n\n\ufeffthen go"\n b ,5" of rain\nNULL,\n'
    assert as_dicts(save(tmp_path, "a.csv", text)) == [
        {"id": " a ", "text": 'say "hi",\n\n\ufeffthen go'},
        {"id": "b", "text": '5" of rain'},
        {"id": "NULL", "text": None},
    ]


def test_a_formula_for_text_gives_its_text_unless_it_is_quoted(tmp_path):
    path = save(tmp_path, "a.csv", 'id,text,segment\n="007","=""007""",=""\n')
    assert as_dicts(path) == [{"id": "007", "text": '="007"', "segment": None}]


def test_a_quoted_cell_may_be_as_long_as_an_image(tmp_path):
    image = "QUJD" * 100_000
    assert as_dicts(save(tmp_path, "a.csv", f'id,image\na,"{image}"'))[0]["image"] == image


def test_multiple_choice_rows_differ_in_length(tmp_path):
    numbered = "question,choice_1,choice_2,choice_3,prob_1,prob_2,prob_3\nq,1,NA,,0.5,0.5,\n"
    printed = "question,choices,probabilities\nq,\"['1', 'NA']\",\"[0.5, 0.5]\"\n"
    for text in numbered, printed:
        assert as_dicts(save(tmp_path, "a.csv", text)) == [
            {"question": "q", "choices": ["1", "NA"], "probabilities": [0.5, 0.5]}
        ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.csv",
            CSV.replace("1.234", "#DIV/0!"),
            "embedding: expected a list of numbers, got '#D",
        ),
        ("a.csv", CSV.replace("1.234", ""), "embedding: holds NaN"),
        ("a.csv", CSV.replace("1.234,", ""), "record: line 3 has 4 cells, the header 5"),
        ("a.csv", CSV.replace("1.234", "1,234"), "record: line 3 has 6 cells, the header 5"),
        ("a.csv", CSV.replace("[0.5, 0.5]", "[0.5 ... 0.5]"), "probabilities: expected a list"),
        ("a.csv", CSV.replace("[0.5, 0.5]", "[0,5, 0,5]"), "probabilities: expected a list"),
        ("a.jsonl", JSON_LINES.replace("1.234", "NaN"), "embedding: holds NaN"),
        ("a.jsonl", JSON_LINES.replace("1.234", "]"), "record: line 2 is not JSON"),
        ("a.jsonl", JSON_LINES.replace("1.234", "[" * 50_000), "record: line 2 is not JSON"),
        ("a.jsonl", JSON_LINES.encode().replace(b"1e3", b"\xe9"), "record: line 2 is not UTF-8"),
        ("a.jsonl", JSON_LINES.replace('"1e3"', '1, "ID": 2'), "record: columns 'id' and 'ID'"),
    ],
    ids=range(11),
)
def test_a_bad_row_costs_only_itself(tmp_path, name, text, message):
    records, (refusal,) = validated(save(tmp_path, name, text))
    assert records.ids.to_pylist() == ["007", "NA"]
    assert refusal.position == 1
    assert refusal.message.startswith(message)


def test_an_integer_id_keeps_every_digit(tmp_path):
    assert as_dicts(save(tmp_path, "a.jsonl", f'{{"id": {2**70 + 1}}}')) == [{"id": 2**70 + 1}]


NOON = 1_706_788_800  # 2024-02-01 12:00 UTC


@pytest.mark.parametrize(
    ("written", "other", "seconds"),
    [
        ("2024-02-01T13:00:00+01:00", "", NOON),
        ("2024-02-01 12:00:00.5 UTC", "", NOON + 0.5),
        ("2024/2/1 12:00", "", NOON),
        ("01.02.2024 12:00", "", NOON),
        ("01/02/2024 12:00", "13/02/2024", NOON),
        ("2/1/24 12:00 PM", "2/13/24", NOON),
        ("2/1/2024 12:30 a.m.", "2/13/2024", NOON - 41_400),
        ("Thu, 01 Feb 2024 07:00:00 -0500", "", NOON),
        ("February 1st, 2024 at 1:00 pm", "", NOON + 3600),
        ("Thu Feb  1 12:00:00 2024", "", NOON),
        ("1-Feb-24", "", NOON - 43_200),
        ("1 Sept 1999", "", 936_144_000),
        ("1.9.99", "", 936_144_000),
        ("Feb 2024", "", "Feb 2024"),
        ("12:00", "", "12:00"),
        ("20240201", "", NOON - 43_200),
        ("20240201T120000Z", "", NOON),
        ("45323.5", "", NOON),
        ("1706788800", "", NOON),
        ("1706788800,5", "", NOON + 0.5),
        ("NaT", "", None),
        ("2024-02-01 12:00 CST", "", "2024-02-01 12:00 CST"),
        ("24-02-01", "", "24-02-01"),
        ("31/02/2024", "", "31/02/2024"),
    ],
)
def test_times(tmp_path, written, other, seconds):
    path = save(tmp_path, "a.csv", f"id;timestamp\na;{written}\nb;{other}\n")
    assert as_dicts(path, batch_rows=1)[0]["timestamp"] == seconds


@pytest.mark.parametrize("column", ["confidence", "logit_0"])
@pytest.mark.parametrize(
    ("written", "other", "number"),
    [
        ("1,234", "0,5", 1.234),
        ("1,234", "0.5", 1234),
        ("1.234", "0,5", 1234),
        ("1.234", "7", 1.234),
        ("0,125", "7", 0.125),
        ("−1 234,5", "7", -1234.5),
        ("87.5%", "7", 0.875),
    ],
)
def test_the_rest_of_the_file_settles_a_decimal_mark(tmp_path, column, written, other, number):
    path = save(tmp_path, "a.csv", f"id;{column}\na;{written}\nb;{other}\n")
    assert as_dicts(path, batch_rows=1)[0] in (
        {"id": "a", "confidence": number},
        {"id": "a", "logits": [number]},
    )


@pytest.mark.parametrize("field", ["correct", "ood", "selected"])
def test_flags(tmp_path, field):
    path = save(tmp_path, "a.csv", f"id,{field.title()}\na,TRUE\nb,0.0\nc,NA\nd,\ne,maybe\n")
    assert [row[field] for row in as_dicts(path)] == [True, False, None, None, "maybe"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,timestamp\n1,01/02/2024\n", "'01/02/2024' could be day first or month"),
        ("a.csv", "timestamp\n1/2/2024\n13/1/2024\n1/13/2024", "could be day first or month"),
        ("a.csv", "id;emb_0\n1;1,234\n", "'1,234' could mark decimals or thousands"),
        ("a.csv", "label,Label\n1,2\n", "'label' and 'Label' could both be label"),
        ("a.csv", "embedding,emb_0\n1,2\n", "'embedding' and 'emb_0' could both be embedding"),
        ("a.csv", "emb_0,emb_00\n1,2\n", "could both be value 0 of embedding"),
        ("a.csv", "emb_0,emb_2\n1,2\n", "'emb_2', but none for 1"),
        ("a.csv", CSV.encode("cp1252"), "line 2 is not UTF-8.*save the file as CSV UTF-8"),
        ("a.csv", 'id,text\n1,"open\n2,b\n', "the quote that opens on line 2 is never closed"),
        ("a.csv", "x,y\n1,2\n", "no column is named like a record field.*found 'x', 'y'"),
        ("a.csv", "", "has no header line"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-20], "damaged"),
        ("a.json", json.dumps(RECORDS)[:-9], "the record at line 1 is not JSON"),
        ("a.json", json.dumps(RECORDS)[:-1], "cut off"),
        ("a.parquet", CSV, "damaged, or not what its name says"),
        ("a.arrow", CSV, "damaged, or not what its name says"),
        ("a.npz", CSV, "damaged, or not what its name says"),
        ("a.txt", CSV, r"unknown format; expected \.parquet"),
        ("a.xlsx", CSV, "save the sheet as CSV UTF-8"),
        ("a.npy", CSV, r"put all the arrays in one file: numpy\.savez"),
    ],
    ids=range(20),
)
def test_a_fault_of_the_whole_file_is_one_line(tmp_path, name, content, message):
    path = save(tmp_path, name, content)
    with pytest.raises(InputError, match=message) as raised:
        as_dicts(path)
    assert str(raised.value).startswith(f"{path}: ")
    assert "\n" not in str(raised.value)


def test_nothing_to_read(tmp_path):
    for function in read_rows, count_rows:
        with pytest.raises(InputError, match=r"a\.csv: no such file"):
            function(tmp_path / "a.csv")
    with pytest.raises(InputError, match="holds no images"):
        as_dicts(tmp_path)


def test_npz_leaves_a_number_out_with_nan(tmp_path):
    np.savez(tmp_path / "a.npz", embedding=[[1.0], [np.nan]], timestamp=[np.nan, 1.7e9])
    first, second = as_dicts(tmp_path / "a.npz")
    assert (first.get("timestamp"), second["timestamp"]) == (None, 1.7e9)
    assert np.isnan(second["embedding"][0])
