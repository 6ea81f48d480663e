"""The questions that keep a request open: the rows that each is about, and what an answer leads to."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl

from seamline.context import Context
from seamline.lake.erasures import Suppression
from seamline.privacy.guests import guests_with
from seamline.privacy.index import IdentifierIndex
from seamline.privacy.preview import Preview, preview
from seamline.privacy.receipts import Answer, Question, Receipt
from seamline.privacy.requests import Match
from seamline.privacy.tables import lake_table

_ROWS_SHOWN = 20


def _selecting(context: Context, question: Question) -> Suppression:
    return Suppression(context.lake.secret, np.array(sorted(question.hashes), np.uint64))


def rows_in_question(context: Context, question: Question) -> pl.DataFrame:
    """The newest of the rows that a question is about, each with its `file` and `row`. None may be left."""
    table, suppression, found = lake_table(context, question.table), _selecting(context, question), []
    for kind in ("rows", "rejects"):
        parts = table.history(kind) if table.has_history or kind == "rejects" else table.table.parts
        for batch, filtered in zip(table.read(parts), table.filtered(suppression, parts, kind), strict=True):
            rows = pl.DataFrame(batch.filter(filtered.is_theirs | filtered.has_their_address))
            if kind == "rejects":
                rows = rows.select(_file="file", _row="row", rejected_text="text")
            found += [rows.drop("_delivery", "_day", strict=False).tail(_ROWS_SHOWN)] if len(rows) else []
    if not found:
        return pl.DataFrame()
    rows = pl.concat(found, how="diagonal_relaxed")
    values = [name for name in rows.columns if name not in ("_file", "_row")]
    return rows.unique(values, keep="last", maintain_order=True).tail(_ROWS_SHOWN)


def answered(receipt: Receipt, answers: Mapping[str, Answer]) -> Receipt:
    questions = [replace(each, answer=each.answer or answers.get(each.id)) for each in receipt.questions]
    is_settled = all(each.answer for each in questions)
    return replace(receipt, questions=questions, finished=datetime.now(UTC) if is_settled else None)


def preview_of_answers(index: IdentifierIndex, receipt: Receipt, answers: Mapping[str, Answer]) -> Preview:
    """What the answers would erase. Its receipt goes on from the request's own."""
    confirmed = [each for each in receipt.unanswered if answers.get(each.id) == "theirs"]
    receipt = answered(receipt, answers)
    given = {each.id: each.answer for each in receipt.questions if each.answer}
    found = preview(index, [match for each in confirmed for match in _matches(index, each)], answers=given)
    new, tables, asked = found.receipt, dict(receipt.tables), {each.id for each in receipt.questions}
    for name, counts in new.tables.items():
        tables[name] = tables[name] + counts if name in tables else counts
    whole = replace(
        receipt,
        records=receipt.records + new.records,
        tables=tables,
        recipients=list(dict.fromkeys([*receipt.recipients, *new.recipients])),
        questions=[*receipt.questions, *(each for each in new.questions if each.id not in asked)],
    )
    return replace(found, receipt=whole)


def _matches(index: IdentifierIndex, question: Question) -> Iterator[Match]:
    suppression = _selecting(index.context, question)
    if not question.is_record:
        contacts = {(guest.kind, guest.value) for guest in guests_with(index, suppression)}
        yield Match(contacts=sorted(contacts), place=question.request)
        return
    records = index.records_among(question.table, suppression)
    if people := sorted({fact.holder for fact in index.facts_of(records)}):
        yield Match(people, records=records, is_exact=True, place=question.request)
