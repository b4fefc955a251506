import re
from pathlib import Path

import pytest

from shiftdesk.workflows import actions
from shiftdesk.workflows.parse import parse

ROOT = Path(__file__).parents[2]
REFERENCE = (ROOT / "shared/shiftdesk/reference/authoring.md").read_text()
SPECS = {path.name: path.read_text() for path in sorted(ROOT.glob("examples/workflows/*.yaml"))}
for page in ("authoring.md", "actions.md"):
    blocks = re.findall(
        r"```yaml\n(.*?)```", (ROOT / "shared/shiftdesk/reference" / page).read_text(), re.DOTALL
    )
    SPECS |= {f"{page} {number}": block for number, block in enumerate(blocks, 1)}


@pytest.mark.parametrize("name", SPECS)
def test_every_example_is_valid_and_has_no_warning(name):
    assert parse("example", SPECS[name])[1:] == ([], [])


def test_the_reference_names_every_action():
    unnamed = [name for name in actions.BUILT_IN if name not in REFERENCE]
    assert [name for name in unnamed if f"`{name.partition('.')[0]}.*`" not in REFERENCE] == []
