"""Building the model that a name stands for. Addresses and keys come from the operator alone."""

import os
import re
from functools import lru_cache
from threading import Lock

from pydantic_ai.models import Model, infer_model
from pydantic_ai.settings import ModelSettings

from shiftdesk.access import secrets
from shiftdesk.aws.backend import Backend

_VARIABLES = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "ollama": ("OLLAMA_API_KEY", "OLLAMA_BASE_URL"),
}
# Beside the workspaces' secrets, whose folders are named by UUIDs.
_PARAMETER_FOLDER = "model"
# Thinking counts too.
_OUTPUT_TOKENS = 16_000
# The ARN of an application's inference profile does not say which model is behind it.
_LONG_WRITERS = re.compile(
    r"(anthropic|bedrock):.*claude-[a-z]|bedrock:arn:.*:application-inference-profile/"
)

_building = Lock()


def output_limit(name: str) -> ModelSettings:
    """Return the limit on one reply.

    Bedrock holds the whole limit against the account's quota while a request runs, and for Claude pydantic-ai
    would ask for up to 128,000 tokens. Other models keep their own limit, since many refuse one this high.
    """
    return ModelSettings(max_tokens=_OUTPUT_TOKENS) if _LONG_WRITERS.match(name) else ModelSettings()


def build(backend: Backend, name: str) -> Model:
    """Return the model. Its connections belong to the event loop that first uses them."""
    with _building:
        return _built(backend, name)


@lru_cache(maxsize=64)
def _built(backend: Backend, name: str) -> Model:
    provider, _, model = name.partition(":")
    if not backend.settings.local and provider in _VARIABLES:
        os.environ.update(secrets.resolve(backend, _PARAMETER_FOLDER, _VARIABLES[provider]))
    # `openai:` means the Responses API, which few of the servers that imitate OpenAI have.
    if provider == "ollama" or (provider in ("openai", "openai-chat") and os.environ.get("OPENAI_BASE_URL")):
        from shiftdesk.employee.agent import compatible

        return compatible.model(provider, model)
    if provider == "bedrock":
        return _bedrock(model)
    return infer_model(name)


def _bedrock(model: str) -> Model:
    """Use a new AWS session, since the back end's has the emulator's credentials in local mode."""
    import boto3
    from botocore.config import Config
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    from shiftdesk.aws.sdk import drop_idle_connections

    # botocore does not read AWS_REGION, which AWS's other tools prefer.
    session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
    config = Config(
        retries={"total_max_attempts": 1}, connect_timeout=5, read_timeout=300, max_pool_connections=64
    )
    client = drop_idle_connections(session.client("bedrock-runtime", config=config))
    return BedrockConverseModel(model, provider=BedrockProvider(bedrock_client=client))
