"""How a call to AWS fails, whether botocore or `direct` made it."""

import re
from typing import Any

from shiftdesk.base import telemetry
from shiftdesk.base.errors import Unavailable

# The error codes, below status 500, of what passes by itself: throttling, a rival write, a slow connection
# and a function that is not ready. Any other needs a person, so a code that is new to us is not missed.
_PASSING = (
    "Throttl|TooMany|SlowDown|ThroughputExceeded|RequestLimitExceeded|InternalError"
    "|Conflict|InProgress|OperationAborted|PriorRequestNotComplete|Timeout|NotReady"
)
# Lambda answers 502 for a function whose key, network or code is set up wrongly.
_MISCONFIGURED = "AccessDenied|^KMS|^Invalid"


class CallFailed(Exception):
    """`code` is AWS's error code, or the name of what kept it from answering."""

    def __init__(
        self, code: str, *, lasting: bool = False, sent: bool = True, response: dict[str, Any] | None = None
    ) -> None:
        super().__init__(code)
        self.code = code
        self.lasting = lasting
        """Whether the same call would fail again until a person acts."""
        self.sent = sent
        """It is false only if AWS surely has not seen the request."""
        self.response = response or {}


class Refused(Exception):
    """The service answered with an error code that the caller said it expects."""

    def __init__(self, code: str, response: dict[str, Any]) -> None:
        super().__init__(code)
        self.code = code
        self.response = response


def is_lasting(code: str, status: int = 400) -> bool:
    return bool(re.search(_MISCONFIGURED, code)) if status >= 500 else not re.search(_PASSING, code)


def failed(service: str, operation: str, code: str) -> Unavailable:
    """Like `unavailable`, for an error code of AWS, which says whether the failure will last."""
    return unavailable(service, operation, code, lasting=is_lasting(code))


def unavailable(service: str, operation: str, cause: str, *, lasting: bool = False) -> Unavailable:
    """Log a failed call, and return the error to raise.

    A lasting failure, such as a missing grant, sets off an alarm. It is logged here because a caller whose
    own write has been committed suppresses the error.
    """
    if lasting:
        telemetry.log_error("aws call refused", aws_service=service, aws_operation=operation, cause=cause)
    else:
        telemetry.log("aws call failed", aws_service=service, aws_operation=operation, cause=cause)
    return Unavailable(f"The back end is unavailable ({service}: {cause}). Retry shortly.")
