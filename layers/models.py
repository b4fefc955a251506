"""Trims a copy of botocore's data, which a function parses on its first use: `python models.py DIRECTORY`.

The services that stay keep all their operations. A step's Python has the image's botocore, which is whole.
"""

import gzip
import json
import shutil
import sys
from pathlib import Path
from typing import Any

SERVICES = {"bedrock-runtime", "codebuild", "dynamodb", "lambda", "s3", "sqs", "ssm"}


def trim(data: Path) -> None:
    for folder in data.iterdir():
        if folder.is_dir() and folder.name not in SERVICES:
            shutil.rmtree(folder)
    for file in data.glob("*/*/examples-1.json"):
        file.unlink()
    prefixes = set()
    for file in data.glob("*/*/*.json.gz"):
        model = json.loads(gzip.decompress(file.read_bytes()))
        if file.name == "service-2.json.gz":
            prefixes.add(model["metadata"]["endpointPrefix"])
            model = _undocumented(model)
        # Under its old name, so that a layer with its own botocore replaces it. Level 0 is quick to read.
        file.write_bytes(gzip.compress(_compact(model), 0, mtime=0))
    endpoints = json.loads((data / "endpoints.json").read_bytes())
    for partition in endpoints["partitions"]:
        partition["services"] = {name: it for name, it in partition["services"].items() if name in prefixes}
    (data / "endpoints.json").write_bytes(_compact(endpoints))


def _undocumented(value: Any) -> Any:
    """The texts are emptied, not removed: botocore requires some. A member of that name is an object."""
    if isinstance(value, list):
        return [_undocumented(each) for each in value]
    if isinstance(value, dict):
        return {
            name: "" if name == "documentation" and isinstance(inner, str) else _undocumented(inner)
            for name, inner in value.items()
        }
    return value


def _compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


if __name__ == "__main__":
    trim(Path(sys.argv[1]))
