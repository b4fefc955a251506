"""Calls made without botocore, held against botocore: the same requests, signatures, results and retries."""

import io
import json
import ssl
import subprocess
import zlib
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest
from botocore import auth, endpoint
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials as SdkCredentials
from botocore.endpoint_provider import EndpointProvider

from shiftdesk.aws import direct, entry, operations, sdk
from shiftdesk.aws.clients import Clients
from shiftdesk.aws.direct import Direct
from shiftdesk.aws.failures import Refused
from shiftdesk.aws.signing import Credentials
from shiftdesk.base.errors import Unavailable
from tests.support.waiting import eventually

CREDENTIALS, REGION = Credentials("ASIAKEY", "se/cr+et", "to/k+en=="), "ap-northeast-2"
ROW = {"TableName": "table", "Key": {"pk": {"S": "키#1"}}}
OBJECT = {"Bucket": "bucket-1", "Key": "wiki/w/a b+c&d=%/한~*'.md"}
INVOKE = {"FunctionName": "shiftdesk-runner", "InvocationType": "Event", "Payload": b'{"a":1}'}
CALLS = [
    *(("dynamodb", operation, ROW) for operation in ("get_item", "update_item", "delete_item")),
    *(("dynamodb", operation, {"TableName": "table"}) for operation in ("query", "scan")),
    ("dynamodb", "put_item", {"TableName": "table", "Item": {"data": {"B": "AAE="}}}),
    ("dynamodb", "batch_get_item", {"RequestItems": {"table": {"Keys": [ROW["Key"]]}}}),
    ("dynamodb", "transact_write_items", {"TransactItems": [{"Delete": ROW}]}),
    ("sqs", "send_message", {"QueueUrl": "http://127.0.0.1/1/q", "MessageBody": '"한"', "DelaySeconds": 3}),
    ("sqs", "receive_message", {"QueueUrl": "http://127.0.0.1/1/q"}),
    ("sqs", "delete_message", {"QueueUrl": "http://127.0.0.1/1/q", "ReceiptHandle": "r"}),
    ("ssm", "get_parameters", {"Names": ["/a/b"], "WithDecryption": True}),
    ("ssm", "get_parameters_by_path", {"Path": "/a", "Recursive": True, "MaxResults": 10}),
    ("lambda", "invoke", INVOKE),
    ("lambda", "invoke", INVOKE | {"TenantId": "w1", "Qualifier": "live"}),
    ("s3", "get_object", OBJECT),
    ("s3", "get_object", OBJECT | {"Range": "bytes=5-9"}),
    ("s3", "put_object", OBJECT | {"Body": b"\x00\xff"}),
    ("s3", "put_object", OBJECT | {"Body": b""}),
]
# These tell of the client or the moment, and change nothing that AWS does.
INCIDENTAL = {
    "user-agent",
    "amz-sdk-invocation-id",
    "amz-sdk-request",
    "authorization",
    "x-amz-date",
    "expect",
}


class Aws(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.seen.append(
            SimpleNamespace(
                method=self.command, path=self.path, headers=headers, body=body, client=self.client_address
            )
        )
        status, headers, body = self.server.answers.pop(0) if self.server.answers else (200, {}, b"")
        lines = "".join(
            f"{name}: {value}\r\n" for name, value in ({"Content-Length": len(body)} | headers).items()
        )
        self.wfile.write(f"HTTP/1.1 {status} X\r\n{lines}\r\n".encode() + body)
        self.close_connection = "X-Hang-Up" in headers

    do_GET = do_PUT = do_POST

    def finish(self):
        super().finish()
        self.server.shutdown_request(self.request)
        self.server.closed.append(self.client_address)


@pytest.fixture(scope="module")
def listening():
    with ThreadingHTTPServer(("127.0.0.1", 0), Aws) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.variables = {"AWS_DEFAULT_REGION": REGION, "AWS_ENDPOINT_URL": server.url}
        keys = dict(
            zip(("aws_access_key_id", "aws_secret_access_key", "aws_session_token"), CREDENTIALS, strict=True)
        )
        server.theirs = Clients(region_name=REGION, endpoint_url=server.url, **keys)
        yield server
        server.shutdown()


@pytest.fixture
def aws(listening, monkeypatch):
    for module in (direct, endpoint):
        monkeypatch.setattr(module, "time", SimpleNamespace(sleep=lambda _: None))
    listening.seen, listening.answers, listening.closed = [], [], []
    # It has no way to make a client of botocore.
    listening.ours = Clients(pytest.fail, Direct(listening.variables, lambda: CREDENTIALS))
    return listening


def meaning(request):
    headers = {name: value for name, value in request.headers.items() if name not in INCIDENTAL}
    body = request.body
    if "x-amz-target" in headers:
        del headers["content-length"]
        body = json.loads(body)
        body["ClientRequestToken"] = 1 <= len(body.get("ClientRequestToken", "")) <= 36
    if "range" in headers:
        # S3 has no checksum of a part.
        headers.pop("x-amz-checksum-mode", None)
    return request.method, request.path, headers, body


@pytest.mark.parametrize(("service", "operation", "arguments"), CALLS)
def test_a_request_is_botocores_and_is_signed_as_botocore_would(
    aws, monkeypatch, service, operation, arguments
):
    for clients in (aws.ours, aws.theirs):
        clients.call(service, operation, **arguments)
    ours, theirs = aws.seen
    assert meaning(ours) == meaning(theirs)

    sent_at = datetime.strptime(ours.headers["x-amz-date"] + "+0000", "%Y%m%dT%H%M%SZ%z")
    assert abs(datetime.now(sent_at.tzinfo) - sent_at).total_seconds() < 120
    monkeypatch.setattr(auth, "get_current_datetime", lambda: sent_at)
    headers = {
        name: ours.headers[name] for name in ours.headers.keys() - {"content-length", "accept-encoding"}
    }
    request = AWSRequest(ours.method, aws.url + ours.path, headers, ours.body)
    signer = auth.S3SigV4Auth if service == "s3" else auth.SigV4Auth
    signer(SdkCredentials(*CREDENTIALS), service, REGION).add_auth(request)
    assert ours.headers["authorization"] == request.headers["Authorization"]


def test_every_operation_in_json_is_compared():
    listed = {(service, name) for service, names in operations._JSON_OPERATIONS.items() for name in names}
    assert listed <= {call[:2] for call in CALLS}


def problem(code, **fields):
    return json.dumps({"__type": f"com.amazonaws.dynamodb.v20120810#{code}", **fields}).encode()


def xml(code):
    return f'<?xml version="1.0"?>\n<Error><Code>{code}</Code><Message>No.</Message></Error>'.encode()


FOUND = json.dumps({"Item": {"n": {"N": "1"}}}).encode()
GOOD_ROW, BAD_ROW = (200, {"x-amz-crc32": zlib.crc32(FOUND)}, FOUND), (200, {"x-amz-crc32": 1}, FOUND)
GET_ROW, GET_OBJECT, CALL = (
    ("dynamodb", "get_item", ROW),
    ("s3", "get_object", OBJECT),
    ("lambda", "invoke", INVOKE),
)
X_SHA256 = "LXEWQrcmsEQBYnyp+6wy9chTD7GQPMTbAiWHF5IaSIE="
GONE = (200, {"Content-Length": 99, "X-Hang-Up": 1}, b"{")


@pytest.mark.parametrize(
    ("call", "answers", "outcome"),
    [
        (GET_ROW, [GOOD_ROW], {"n": {"N": "1"}}),
        (GET_ROW, [BAD_ROW, GONE, GOOD_ROW], {"n": {"N": "1"}}),
        (
            GET_ROW,
            [(400, {}, problem("ProvisionedThroughputExceededException")), GOOD_ROW],
            {"n": {"N": "1"}},
        ),
        (GET_ROW, [(500, {}, problem("InternalServerError"))] * 3, "InternalServerError"),
        (GET_ROW, [(502, {}, b"<html>Bad gateway</html>"), GOOD_ROW], {"n": {"N": "1"}}),
        (GET_ROW, [(400, {}, problem("AccessDeniedException"))], "AccessDeniedException"),
        (
            ("dynamodb", "update_item", ROW),
            [(400, {}, problem("ConditionalCheckFailedException", Item={"n": {"N": "2"}}))],
            {"n": {"N": "2"}},
        ),
        (
            ("dynamodb", "update_item", ROW),
            [
                (400, {"x-amz-crc32": 1}, problem("ConditionalCheckFailedException", Item={"n": {"N": "3"}})),
                (400, {}, problem("ConditionalCheckFailedException", Item={"n": {"N": "2"}})),
            ],
            {"n": {"N": "2"}},
        ),
        (GET_OBJECT, [(200, {"x-amz-checksum-crc32": "jNwWgw=="}, b"x")], b"x"),
        (GET_OBJECT, [(200, {"x-amz-checksum-crc32": "AAAAAA==-2"}, b"x")], b"x"),
        (GET_OBJECT, [(200, {"x-amz-checksum-sha256": X_SHA256}, b"x")], b"x"),
        (GET_OBJECT, [(404, {}, xml("NoSuchKey"))], "NoSuchKey"),
        (GET_OBJECT, [(403, {}, b"")], "403"),
        (GET_OBJECT, [(503, {}, xml("SlowDown")), (206, {}, b"part")], b"part"),
        (CALL, [(200, {}, b"null")], b"null"),
        (CALL, [(200, {"X-Amz-Function-Error": "Unhandled"}, b"{}")], "Unhandled"),
        (
            CALL,
            [(429, {"x-amzn-ErrorType": "TooManyRequestsException:http://x/"}, b"{}")],
            "TooManyRequestsException",
        ),
        (CALL, [(500, {"x-amzn-ErrorType": "ServiceException"}, b'{"Type":"Service"}')], "ServiceException"),
    ],
)
@pytest.mark.parametrize("route", ["ours", "theirs"])
def test_replies_have_the_same_outcome_after_as_many_requests(aws, route, call, answers, outcome):
    aws.answers += answers
    try:
        result = getattr(aws, route).call(*call[:2], ("ConditionalCheckFailedException",), **call[2])
    except Refused as refusal:
        found = refusal.response["Item"]
    except Unavailable as error:
        found = error.__cause__.code
    else:
        found = (
            result.get("Item")
            or result.get("FunctionError")
            or (result.get("Body") or result["Payload"]).read()
        )
    assert (found, len(aws.seen)) == (outcome, len(answers))


@pytest.mark.parametrize(
    "checksum", [{"x-amz-checksum-crc32": "jNwWgw=="}, {"x-amz-checksum-sha256": X_SHA256}]
)
def test_an_object_that_arrives_damaged_or_short_is_never_returned(aws, checksum):
    aws.answers += [(200, checksum, b"y"), GONE] * 2
    with pytest.raises(Unavailable, match="ChecksumError"):
        aws.ours.call(*GET_OBJECT[:2], **OBJECT)


def test_a_transaction_is_sent_again_under_the_same_token_and_the_next_under_another(aws):
    aws.answers.append(GONE)
    for _ in range(2):
        aws.ours.call("dynamodb", "transact_write_items", TransactItems=[])
    first, again, other = (json.loads(request.body)["ClientRequestToken"] for request in aws.seen)
    assert first == again != other


def test_an_invocation_is_not_sent_on_a_connection_that_lambda_has_closed(aws):
    aws.answers.append((200, {"X-Hang-Up": 1}, b"{}"))
    aws.ours.call(*CALL[:2], **INVOKE)
    eventually(lambda: aws.seen[0].client in aws.closed)
    aws.ours.call(*CALL[:2], **INVOKE)
    assert len(aws.seen) == 2


def test_over_tls_only_a_trusted_server_of_the_right_name_hears_a_request_and_it_keeps_its_connection(
    tmp_path,
):
    pem, tls = tmp_path / "both.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    tls.load_cert_chain(pem)

    def clients(host, **trust):
        variables = {"AWS_DEFAULT_REGION": REGION, "AWS_ENDPOINT_URL": f"https://{host}:{server.server_port}"}
        return Clients(pytest.fail, Direct(variables | trust, lambda: CREDENTIALS))

    with ThreadingHTTPServer(("127.0.0.1", 0), Aws) as server:
        server.socket, server.seen, server.answers = tls.wrap_socket(server.socket, server_side=True), [], []
        server.closed = []
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for wary in (clients("127.0.0.1"), clients("localhost", AWS_CA_BUNDLE=pem)):
            with pytest.raises(Unavailable, match="SSLCertVerificationError"):
                wary.call(*CALL[:2], **INVOKE)
        trusting = clients("127.0.0.1", AWS_CA_BUNDLE=pem)
        for _ in range(3):
            trusting.call(*CALL[:2], **INVOKE)
        assert (len(server.seen), server.closed) == (3, [])
        server.shutdown()


def test_a_file_and_a_large_object_are_left_to_botocore():
    for body in (io.BytesIO(b"x"), bytes(2**20 + 1)):
        assert operations.exchange("s3", "put_object", OBJECT | {"Body": body}) is None


@pytest.mark.parametrize("service", ["dynamodb", "lambda", "s3", "sqs", "ssm"])
def test_each_region_has_the_address_that_botocores_rules_give(service):
    partitions = sdk.loader().load_data("partitions")
    rules = EndpointProvider(sdk.loader().load_service_model(service, "endpoint-rule-set-1"), partitions)
    bucket = {"Bucket": "b-1"} if service == "s3" else {}
    for partition in partitions["partitions"]:
        for region in (name for name in partition["regions"] if not name.endswith("global")):
            ours = direct.url_on_aws(service, region, partition["outputs"]["dnsSuffix"], *bucket.values())
            assert ours == rules.resolve_endpoint(Region=region, **bucket).url


def test_a_function_from_a_snapshot_signs_with_what_lambda_serves_and_passes_on_its_trace(aws, monkeypatch):
    served = {
        "AccessKeyId": "SERVED",
        "SecretAccessKey": "s",
        "Token": "t",
        "Expiration": "2999-01-01T00:00:00Z",
    }
    aws.answers.append((200, {}, json.dumps(served).encode()))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{aws.url}/credentials")
    monkeypatch.setenv("AWS_ENDPOINT_URL", aws.url)
    backend = entry.deployed_backend.__wrapped__()
    for trace in ("Root=1;Lineage=a:1", "Root=2;Lineage=a:2"):
        monkeypatch.setenv("_X_AMZN_TRACE_ID", trace)
        backend.functions.send("runner", {})
        headers = aws.seen[-1].headers
        assert (headers["x-amzn-trace-id"], headers["x-amz-security-token"]) == (trace, "t")
        assert "Credential=SERVED/" in headers["authorization"]
    assert len(aws.seen) == 3


@pytest.mark.parametrize("name", ["HTTP_PROXY", "http_proxy"])
def test_a_function_goes_through_the_proxy_that_it_is_given_as_under_sam_local(aws, monkeypatch, name):
    for exception in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(exception, raising=False)
    monkeypatch.setenv(name, aws.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    entry.deployed_backend.__wrapped__().functions.send("runner", {})
    assert [request.path for request in aws.seen] == [
        "http://127.0.0.1:9/2015-03-31/functions/shiftdesk-runner/invocations"
    ]
