"""`make test-model`: a chat with a real model. A small one will do, since it need not choose tools."""

import os

import pytest

from tests.employee.helpers import chat, session, streamed
from tests.support.mcp import connect
from tests.support.server import Server


@pytest.mark.skipif("REAL_MODEL" not in os.environ, reason="run it with `make test-model`")
@pytest.mark.timeout(600)
def test_a_real_model_answers_twice_in_one_conversation(tmp_path):
    with Server(tmp_path / "data", SHIFTDESK_MODEL=os.environ["REAL_MODEL"]) as server:
        client = connect(server)
        for question in ("Say hello in one sentence.", "Now say goodbye in one sentence."):
            reply = chat(client, question, caller_id="me", wait_seconds=280)
            print(f"\n> {question}\n{reply['reply']}")
            assert reply["status"] == "completed" and reply["reply"].strip()
        assert streamed(server, client, reply["session_id"])
        assert session(client, reply["session_id"])["usage"]["model_calls"] >= 2
