"""Moving 10,000 pages, 1,000 workflows and 100 scripts with the command line."""

import tempfile
import time
from pathlib import Path

from tests.transfer.folders import NIGHTLY, tree, write

PAGE = "배포 절차: roll the service back and check its logs.\n" * 18


def run(server):
    files = {f"docs/팀{number % 50}/문서{number}.md": f"# {number}\n{PAGE}" for number in range(10_000)}
    files |= {f"dags/job{number}.yaml": f"{NIGHTLY}# {number}\n" for number in range(1000)}
    files |= {f"dags/script{number}.sh": f"#!/bin/sh\necho {number}\n" for number in range(100)}
    server.cli("workspace", "create", "moved")
    rows = [("Command", "Seconds")]
    with tempfile.TemporaryDirectory() as directory:
        source, copy = Path(directory, "in"), Path(directory, "out")
        write(source, files)
        commands = {
            "import": ("import", source),
            "import again": ("import", source),
            "export": ("export", copy),
        }
        for label, command in commands.items():
            began = time.perf_counter()
            server.cli(*command, "--workspace", "moved")
            rows.append((label, f"{time.perf_counter() - began:.1f}"))
        assert tree(copy) == tree(source)
    return rows
