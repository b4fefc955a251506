"""What `query` and `import` do on any SQL database."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain, islice
from typing import Any, Protocol

from shiftdesk.steps.actions.call import Call
from shiftdesk.steps.actions.tables import read_table, table_line
from shiftdesk.steps.documents import decode
from shiftdesk.steps.failures import StepFailed
from shiftdesk.steps.values import as_json, as_text

Row = Sequence[Any]
Params = dict[str, Any] | list[Any]

_FORMAT_BY_SUFFIX = {".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl"}


class Database(Protocol):
    def transaction(self) -> AbstractContextManager[object]: ...

    def results(self, query: str, params: Params) -> Iterator[tuple[list[str], Iterable[Row]]]:
        """Runs each statement in turn, and yields the columns and rows of those that return any."""

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row], on_conflict: str) -> int:
        """How many rows went in. With no `columns`, a row has a value for each of the table's."""


def query(call: Call, database: Database) -> None:
    format = call.choice("output_format", "jsonl", "json", "csv")
    given = call.options.get("params")
    params: Params = (
        [_bound(value) for value in given]
        if isinstance(given, list)
        else {name: _bound(value) for name, value in call.mapping("params").items()}
    )
    with (
        call.output("output_file") as sink,
        database.transaction() if call.flag("transaction") else nullcontext(),
    ):
        for columns, rows in database.results(call.text("query"), params):
            limited = islice(rows, call.integer("max_rows") or None)
            for piece in _formatted(call, format, columns, limited):
                sink(piece.encode())


def import_(call: Call, database: Database) -> None:
    """All of the file goes in, or none of it."""
    spec = replace(call, options=call.mapping("import"))
    path, table = spec.path("input_file"), spec.text("table")
    format = spec.choice("format", _FORMAT_BY_SUFFIX.get(path.suffix.lower(), "csv"), "csv", "tsv", "jsonl")
    on_conflict = spec.choice("on_conflict", "error", "ignore", "replace")
    read = imported = 0
    with path.open(encoding="utf-8-sig", newline="") as lines, database.transaction():
        columns, rows = _json_rows(spec, lines) if format == "jsonl" else _table_rows(spec, lines, format)
        while batch := list(islice(rows, spec.integer("batch_size") or 1000)):
            call.watch.check()
            read += len(batch)
            imported += database.insert(table, columns, batch, on_conflict)
    call.report(table=table, rows_read=read, rows_imported=imported)


def quoted_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _formatted(call: Call, format: str, columns: list[str], rows: Iterable[Row]) -> Iterator[str]:
    plain = (
        [b64encode(value).decode() if isinstance(value, bytes) else value for value in row] for row in rows
    )
    if format == "csv":
        null = call.text("null_string", "null")
        yield from [table_line(columns)] if call.flag("headers") else ()
        yield from (table_line([null if value is None else as_text(value) for value in row]) for row in plain)
        return
    if len(set(columns)) < len(columns):
        raise StepFailed(f"a column name is repeated in {columns}: rename one with AS")
    objects = (as_json(dict(zip(columns, row, strict=True))) for row in plain)
    if format == "jsonl":
        yield from (f"{each}\n" for each in objects)
    else:
        yield from chain("[", (f",{each}" if n else each for n, each in enumerate(objects)), ["]\n"])


def _bound(value: Any) -> Any:
    return as_json(value) if isinstance(value, dict | list) else value


def _table_rows(spec: Call, lines: Iterable[str], format: str) -> tuple[list[str], Iterator[Row]]:
    columns, rows = read_table(spec, lines, format)
    return columns, ([cell or None for cell in row] for row in rows)


def _json_rows(spec: Call, lines: Iterable[str]) -> tuple[list[str], Iterator[Row]]:
    chosen = spec.texts("columns")
    records = (_record(number, line) for number, line in enumerate(lines, 1) if line.strip())
    first = list(islice(records, 1))
    columns = chosen or [name for _, record in first for name in record]

    def rows() -> Iterator[Row]:
        for number, record in chain(first, records):
            if not chosen and (extra := record.keys() - columns):
                raise StepFailed(f'line {number} has "{min(extra)}", which the first lacks: list `columns`')
            yield [_bound(record.get(name)) for name in columns]

    return columns, rows()


def _record(number: int, line: str) -> tuple[int, dict[str, Any]]:
    try:
        record = decode(line, "json")
    except StepFailed as failure:
        raise StepFailed(f"line {number} is {failure.message}") from None
    if not isinstance(record, dict):
        raise StepFailed(f"line {number} is not a JSON object")
    return number, record
