"""Files in each format, including those that no library would write."""

import io
import json
import tarfile
import zipfile

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

_MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"


def zip_of(members, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return out.getvalue()


def tar_of(members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return out.getvalue()


def parquet_of(columns, **options):
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out, **options)
    return out.getvalue()


def avro_of(fields, records, codec="deflate", **options):
    schema = {"type": "record", "name": "row", "fields": [{"name": n, "type": t} for n, t in fields.items()]}
    out = io.BytesIO()
    fastavro.writer(out, schema, records, codec, sync_marker=b"S" * 16, **options)
    return out.getvalue()


def avro_block(count, packed):
    """To follow a file that `avro_of` made."""
    out = io.BytesIO()
    fastavro.schemaless_writer(out, "long", count)
    fastavro.schemaless_writer(out, "bytes", packed)
    return out.getvalue() + b"S" * 16


def ndjson_of(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def workbook_parts(rows, texts="<si><t>id</t></si>", prolog=""):
    """`rows` and `texts` are XML. The first row, the header, shows the first text."""
    return {
        "[Content_Types].xml": f'<Types xmlns="{_PACKAGE}/content-types">'
        f'<Override PartName="/xl/workbook.xml" ContentType="{_TYPE}.sheet.main+xml"/>'
        f'<Override PartName="/xl/texts.xml" ContentType="{_TYPE}.sharedStrings+xml"/></Types>',
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_OFFICE}">'
        '<sheets><sheet name="a" sheetId="1" r:id="a"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f'<Relationships xmlns="{_PACKAGE}/relationships">'
        f'<Relationship Id="a" Type="{_OFFICE}/worksheet" Target="sheet.xml"/></Relationships>',
        "xl/texts.xml": f"{prolog}<sst {_MAIN}>{texts}</sst>",
        "xl/sheet.xml": f'<worksheet {_MAIN}><dimension ref="A1"/><sheetData>'
        f'<row><c t="s"><v>0</v></c></row>{rows}</sheetData></worksheet>',
    }


def workbook_of(*arguments, **options):
    return zip_of(workbook_parts(*arguments, **options))
