"""What every request peer does, with ordinary boto3: key, session, rate limit, quota and a page."""

import hashlib
import os
import time

import boto3

TABLE, BUCKET = os.environ["SHIFTDESK_TABLE"], os.environ["SHIFTDESK_BUCKET"]
dynamodb = boto3.client("dynamodb")
s3 = boto3.client("s3")


def _key(kind, name):
    return {"pk": {"S": f"peer-{kind}#{name}"}, "sk": {"S": kind}}


def _count(key, limit):
    dynamodb.update_item(
        TableName=TABLE,
        Key=key,
        UpdateExpression="ADD used :one",
        ConditionExpression="attribute_not_exists(used) OR used < :limit",
        ExpressionAttributeValues={":one": {"N": "1"}, ":limit": {"N": str(limit)}},
    )


def admit(event):
    headers = {name.lower(): value for name, value in event["headers"].items()}
    digest = hashlib.sha256(headers["authorization"].removeprefix("Bearer ").encode()).hexdigest()
    key = dynamodb.get_item(TableName=TABLE, Key=_key("key", digest), ConsistentRead=True)["Item"]
    session = dynamodb.get_item(
        TableName=TABLE, Key=_key("session", headers["mcp-session-id"]), ConsistentRead=True
    )
    if session["Item"]["digest"]["S"] != digest:
        raise PermissionError
    _count(_key("rate", f"{digest}#{int(time.time() // 60)}"), key["rate"]["N"])


def read_page(path: str) -> str:
    """Read a wiki page."""
    _count(_key("quota", time.strftime("%Y-%m")), 10**9)
    return s3.get_object(Bucket=BUCKET, Key=f"peer/{path}")["Body"].read().decode()


def change(name: str, spec: str, mode: str = "preview") -> str:
    """Only listed, so that a peer lists three tools."""
    raise NotImplementedError


def execute(action: str, name: str, wait: bool = False) -> str:
    """Only listed."""
    raise NotImplementedError


TOOLS = (read_page, change, execute)


def behind_mangum(app):
    """The app's lifespan is entered once: Mangum would restart it per request, which these servers refuse."""
    import asyncio

    from mangum import Mangum

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    started = asyncio.Event()

    async def live():
        async with app.router.lifespan_context(app):
            started.set()
            await asyncio.Event().wait()

    adapter = Mangum(app, lifespan="off")
    adapter.lifespan_task = loop.create_task(live())
    loop.run_until_complete(started.wait())

    def handler(event, context):
        admit(event)
        return adapter(event, context)

    return handler
