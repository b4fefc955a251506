from datetime import UTC, datetime

import pytest

from deploy.restore import version_at


@pytest.mark.parametrize(
    ("stored", "deleted", "wanted"),
    [
        ([50], [], 50),
        ([150, 90, 50], [], 90),
        ([50], [150], 50),
        ([50], [70], None),
        ([80, 50], [70], 80),
        ([150, 50], [70], None),
        ([150], [], None),
        # By the table's clock these may have been on the other side of the moment.
        ([50], [99], 50),
        ([150, 101], [], 101),
    ],
)
def test_the_version_of_an_object_at_second_100(stored, deleted, wanted):
    def at(second):
        return {"LastModified": datetime.fromtimestamp(second, UTC)}

    history = [at(second) | {"Size": second} for second in stored] + list(map(at, deleted))
    assert (version_at(history, 100) or {}).get("Size") == wanted
