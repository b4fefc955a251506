import pytest

from tests.load import smoke


def test_the_smoke_check_gets_as_far_as_a_notification(mcp):
    assert "notification of" in list(smoke.checks(mcp.url, mcp.key))[-1]


def test_the_smoke_check_fails_with_the_cause(mcp):
    with pytest.raises(SystemExit, match="initialize answered 401"):
        smoke.main(mcp.url, "dai_live_wrong")
