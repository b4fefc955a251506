"""The built-in actions and the keys of their `with`."""

from typing import Any, NamedTuple


class Action(NamedTuple):
    required: tuple[str, ...]
    allowed: frozenset[str]
    one_of: tuple[str, ...]
    """Exactly one of these must be given."""


def _action(required: str = "", optional: str = "", one_of: str = "") -> Action:
    allowed = frozenset(f"{required} {optional} {one_of}".split())
    return Action(tuple(required.split()), allowed, tuple(one_of.split()))


def _family(name: str, optional: str, **required: str) -> dict[str, Action]:
    return {f"{name}.{verb}": _action(keys, optional) for verb, keys in required.items()}


_LLM = (
    "provider model system temperature max_tokens top_p base_url api_key_name stream thinking tools "
    "max_tool_iterations web_search"
)
_SSH_HOST = "host user port key password timeout strict_host_key known_host_file host_key"
_SFTP = f"{_SSH_HOST} bastion"
_SSH = f"{_SFTP} shell"
_S3_ACCESS = (
    "bucket region endpoint access_key_id secret_access_key session_token force_path_style disable_ssl"
)
_SQL = (
    "params timeout transaction isolation_level output_format headers null_string max_rows streaming "
    "output_file"
)
_FILE = "overwrite create_dirs recursive missing_ok include_dirs dry_run mode pattern format max_bytes"
_STATE = "scope namespace default required expected_version create_only prefix limit include_values update"
_ARCHIVE = "destination format include exclude strip_components overwrite compression_level dry_run"
_TABLE = "raw has_header headers columns delimiter"
_HTTP = "headers query body form files timeout silent format json output skip_tls_verify debug"

BUILT_IN: dict[str, Action] = {
    "noop": _action(),
    "exec": _action("command", "args"),
    "log.write": _action("message"),
    "outputs.write": _action("values"),
    "router.route": _action("value routes"),
    "dag.run": _action("dag", "params"),
    "dag.enqueue": _action("dag", "params queue"),
    "human.task": _action("prompt", "form"),
    "http.request": _action("method url", _HTTP),
    "jq.filter": _action("filter", "raw", one_of="data input"),
    "template.render": _action("", "data output", one_of="template template_ref"),
    "data.convert": _action("from to", _TABLE, one_of="data input"),
    "data.pick": _action("from select", f"{_TABLE} to", one_of="data input"),
    "wait.duration": _action("duration"),
    "wait.until": _action("until"),
    "wait.file": _action("path", "state poll_interval"),
    "wait.http": _action("url", "method status headers body request_timeout poll_interval"),
    "chat.completion": _action("", _LLM, one_of="prompt messages"),
    "mail.send": _action("to", "from subject message attachments format"),
    "ssh.run": _action("command", _SSH),
    **_family("sftp", _SFTP, upload="source destination", download="source destination"),
    "s3.upload": _action("source key", f"{_S3_ACCESS} content_type storage_class metadata tags"),
    "s3.download": _action("key destination", _S3_ACCESS),
    "s3.list": _action("", f"{_S3_ACCESS} prefix max_keys recursive delimiter output_format"),
    "s3.delete": _action("", f"{_S3_ACCESS} quiet", one_of="key prefix"),
    **_family("file", _FILE, read="path", write="path content", stat="path", list="path", mkdir="path"),
    **_family("file", _FILE, delete="path", copy="source destination", move="source destination"),
    **_family("artifact", f"{_FILE} path", write="path content", read="path", list=""),
    **_family("archive", _ARCHIVE, create="source destination", extract="source", list="source"),
    **_family("state", _STATE, get="key", set="key value", delete="key", list="", diff="key value"),
    **_family("sqlite", _SQL, query="dsn query", **{"import": "dsn import"}),
    "postgres.query": _action("dsn query", _SQL),
    "postgres.import": _action("dsn import", "timeout transaction isolation_level"),
}

# What `mail_on` and `mail_on_error` become. A workflow cannot name it.
MAIL_NOTICE = "mail.notice"
SMTP_SECURITY = ("auto", "starttls", "tls", "none")
ISOLATION_LEVELS = ("default", "read_committed", "repeatable_read", "serializable")

BASTION = _action("host", _SSH_HOST)
IMPORT = _action("input_file table", "format has_header delimiter columns batch_size on_conflict")

# The root keys that hold defaults for actions.
DEFAULTS: dict[str, Action] = {
    "llm": _action("", _LLM),
    "ssh": _action("", _SSH),
    "smtp": _action("", "host port username password security ca_file"),
    "s3": _action("", _S3_ACCESS),
}

CHAT_ROLES = ("user", "assistant", "system")
CHAT_PROVIDERS = ("openai", "anthropic", "gemini", "google", "openrouter", "local", "ollama")


def over_chat_defaults(defaults: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """One provider's address and key are never inherited by another."""
    if own.get("provider") not in (None, defaults.get("provider")) and "provider" in defaults:
        defaults = {key: defaults[key] for key in defaults.keys() - {"base_url", "api_key_name", "model"}}
    return defaults | own


# Scalars under these keys reach the action as they were written, so `0644` and `1.10` are text.
_TEXT = (
    "command args message content path source destination key prefix mode url query form files headers "
    "password username user subject prompt filter template columns null_string namespace "
    "bastion bucket access_key_id secret_access_key metadata tags messages system model"
)
TEXT_KEYS = frozenset(_TEXT.split())

# Values that validation checks, unless they hold a reference. By action family and key.
_FORMATS = ("json", "yaml", "csv", "tsv", "text")
CHOICES: dict[tuple[str, str], tuple[str, ...]] = {
    ("data", "from"): _FORMATS,
    ("data", "to"): _FORMATS,
    ("wait", "state"): ("exists", "missing"),
    ("state", "scope"): ("dag", "root_dag", "global", "custom"),
    ("sqlite", "output_format"): ("jsonl", "json", "csv"),
    ("postgres", "output_format"): ("jsonl", "json", "csv"),
    ("postgres", "isolation_level"): ISOLATION_LEVELS,
    ("s3", "output_format"): ("json", "jsonl"),
    ("mail", "format"): ("text", "html"),
}

NO_CONTAINERS = "Steps run in a Lambda function, which cannot start containers. Use 'run'."
NO_HARNESS = "No coding agent is installed on a runner. Use 'run' or 'chat.completion'."

# Dagu's other action families, and what to do instead.
UNSUPPORTED = {
    **dict.fromkeys(("docker", "container", "k8s", "kubernetes"), NO_CONTAINERS),
    **dict.fromkeys(("harness", "agent"), NO_HARNESS),
    "redis": "Keep small values with the 'state' actions.",
    "git": "Fetch an archive with 'http.request' and unpack it with 'archive.extract'.",
}
