"""`data.convert` and `data.pick`."""

import io
from typing import Any

from shiftdesk.steps.actions.call import Call
from shiftdesk.steps.actions.tables import delimiter_of, read_table, table_line
from shiftdesk.steps.documents import decode, read_text, select
from shiftdesk.steps.failures import StepFailed
from shiftdesk.steps.values import as_json, as_text

_FORMATS = ("json", "yaml", "csv", "tsv", "text")


def convert(call: Call) -> None:
    call.write(_encoded(call, _document(call)).encode(errors="replace"))


def pick(call: Call) -> None:
    picked = select(_document(call), call.text("select"), call.scope, call.watch)
    if call.flag("raw"):
        call.print(_cell(picked))
    else:
        call.write(_encoded(call, picked).encode(errors="replace"))


def _document(call: Call) -> Any:
    format = call.choice("from", *_FORMATS)
    data = read_text(call.path("input")) if call.has("input") else call.options.get("data")
    if not isinstance(data, str) or format == "text":
        return data
    if format in ("json", "yaml"):
        return decode(data, format)
    columns, rows = read_table(call, io.StringIO(data.removeprefix("\ufeff"), newline=""), format)
    return [dict(zip(columns, row, strict=True)) if columns else row for row in rows]


def _encoded(call: Call, value: Any) -> str:
    match call.choice("to", *_FORMATS):
        case "json":
            return as_json(value) + "\n"
        case "yaml":
            import yaml

            return yaml.dump(value, Dumper=yaml.CSafeDumper, allow_unicode=True, sort_keys=False)
        case "text":
            return _cell(value).removesuffix("\n") + "\n"
        case format:
            return _table(call, value if isinstance(value, list) else [value], format)


def _table(call: Call, records: list[Any], format: str) -> str:
    columns = call.texts("columns")
    if all(isinstance(record, dict) for record in records):
        columns = columns or list({name: None for record in records for name in record})
        rows = [[record.get(name) for name in columns] for record in records]
    elif any(isinstance(record, dict) for record in records):
        raise StepFailed(f"{format.upper()} needs rows of one kind, but only some of these are objects")
    else:
        rows = [record if isinstance(record, list) else [record] for record in records]
    header = [columns] if columns and call.flag("headers", True) else []
    delimiter = delimiter_of(call, format)
    return "".join(table_line([_cell(value) for value in row], delimiter) for row in (*header, *rows))


def _cell(value: Any) -> str:
    return "" if value is None else as_text(value)


ACTIONS = {"data.convert": convert, "data.pick": pick}
