import gzip
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def printed(result):
    return [json.loads(line) for line in result.out.splitlines()]


def test_rows_go_to_stdout_and_malformed_ones_to_stderr(workspace):
    workspace.write("a.csv", "id,name\n1,Zoë\n2,secret,x\n3,\n")
    result = workspace.seamline("read", "a.csv", code=1)
    assert printed(result) == [{"id": "1", "name": "Zoë"}, {"id": "3", "name": None}]
    assert "row 3: 3 fields where 2 are expected" in result.err
    assert "secret" not in result.err
    assert len(printed(workspace.seamline("read", "a.csv", "--limit", 1))) == 1


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("1:Zoë".encode("cp1252"), "--no-header --names id,name --delimiter : --encoding cp1252"),
        ("top\n1 Zoë\nend", "--widths id=2,name=3 --skip-rows 1 --footer-rows 1"),
        ('{"a": [{"id": 1, "name": "Zoë"}]}', "--format json --row-path a"),
    ],
)
def test_options_are_the_read_settings(workspace, content, options):
    workspace.write("a.csv", content)
    assert printed(workspace.seamline("read", "a.csv", *options.split())) == [{"id": "1", "name": "Zoë"}]


def test_any_text_is_printed_as_json_would_write_it(workspace):
    chance, marks = random.Random(1), [*map(chr, range(0x80)), "é", "😀", "\\n"]
    texts = ["".join(chance.choices(marks, k=chance.randrange(5))) for _ in range(500)]
    table = pa.table({'a "name"': texts, "some": [text or None for text in texts], "none": pa.nulls(500, pa.string())})
    pq.write_table(table, workspace.write("a.parquet", b""))
    expected = [json.dumps(row, ensure_ascii=False) + "\n" for row in table.to_pylist()]
    assert workspace.seamline("read", "a.parquet").out == "".join(expected)
    assert workspace.seamline("read", "a.parquet", "--limit", 7).out == "".join(expected[:7])


def test_a_wrong_option_or_file_is_a_usage_error(workspace):
    workspace.write("a.csv", "id\n")
    assert "--encoding: `klingon`" in workspace.seamline("read", "a.csv", "--encoding", "klingon", code=2).err
    assert "does not exist" in workspace.seamline("read", "b.csv", code=2).err


def test_a_parquet_folder_is_its_parts(workspace):
    for path, value in {"part-1.parquet": 2, "part-0.parquet": 1, "_temporary/part-2.parquet": 3}.items():
        pq.write_table(pa.table({"id": [value], "x": [float("nan")]}), workspace.write(f"out/{path}", b""))
    workspace.write("out/_SUCCESS", b"")
    assert printed(workspace.seamline("read", "out")) == [{"id": 1, "x": "NaN"}, {"id": 2, "x": "NaN"}]


def test_an_encrypted_file_opens_with_a_given_key_or_the_projects(workspace, pgp_key, pgp_project):
    workspace.write("a.csv.gz.pgp", pgp_key.encrypt(gzip.compress(b"1;Ann\n2;Bob\n")))
    assert "--key-file" in workspace.seamline("read", "a.csv.gz.pgp", code=2).err
    key = ["--key-file", "keys/private.asc", "--passphrase-env", "PGP_PASSPHRASE"]
    assert len(printed(workspace.seamline("read", "a.csv.gz.pgp", "--no-header", *key))) == 2
    workspace.configure(f"""
        name: acme
        couriers:
          other: {{url: drops, pgp: {{key_file: keys/none.asc}}}}
          stores: {{url: drops, pgp: {pgp_project}}}
        feeds:
          people: {{courier: stores, files: "*", key: id, read: {{header: false}}, columns: {{id: {{}}, name: {{}}}}}}
    """)
    assert len(printed(workspace.seamline("read", "a.csv.gz.pgp", "--no-header"))) == 2
    assert printed(workspace.seamline("read", "a.csv.gz.pgp", "--feed", "people"))[0] == {"id": "1", "name": "Ann"}
    assert "Did you mean `people`" in workspace.seamline("read", "a.csv.gz.pgp", "--feed", "peple", code=2).err
