"""Every kind of thing that is stored, and how its keys are spelled.

A key begins with its kind, so that IAM can grant by kind. The workspace's id comes next, so that all
of a workspace can be found and deleted. The values are a stored format: never change one.
"""

from enum import StrEnum


class RowKind(StrEnum):
    """The kinds of rows. Each comment gives the rest of the partition key, then the sort key."""

    # Workspaces and access.
    WORKSPACE = "workspace"  # workspace; "workspace"
    DIRECTORY = "workspaces"  # nothing; the workspace's name
    KEY = "key"  # API key id; "key"
    KEYS = "keys"  # workspace; API key id
    MEMBER = "member"  # workspace; person id
    INVITE = "invite"  # workspace; person id
    LOGIN = "login"  # the digest of an email or of an identity; workspace
    GUESSES = "guesses"  # the digest of an email; a window's end, and who is counted
    CONSENT = "consent"  # workspace, person id; consent id
    OAUTH = "oauth"  # workspace; "code#", "ort#" or "client#", and the digest of a code, token or URL
    CONSOLE = "console"  # principal; the digest of a sign-in's token. Or a digest; "provider"
    MCP = "mcp"  # workspace, MCP session; "session"
    AUDIT = "audit"  # workspace, month; time
    USAGE = "usage"  # workspace; day
    ALERT = "alert"  # workspace; delivery id
    CLEANUP = "cleanup"  # workspace; job id
    TRIGGER = "trigger"  # workspace; trigger id
    DELIVERY = "delivery"  # workspace, the digest of an idempotency key; trigger id
    REMOTE = "remote"  # workspace, connection id; "seen", or "oauth#" and a key of the SDK's
    CALL = "call"  # workspace; "slots", or "sent#" or "deferred#" and the name of a connected tool's call
    TRIALS = "trials"  # nothing; the id of a workspace that `shiftdesk doctor` has made and not yet removed
    LOCAL = "local"  # nothing; "first-start"

    # Runs.
    RUN = "run"  # workspace, workflow, run id; "run", or "child#" and a child's id
    RUN_LIST = "runlist"  # workspace; page. With the page added, it is a partition of the `list` index.
    HISTORY = "history"  # workspace, workflow, and "inline" for such runs; time
    QUEUE = "queue"  # workspace; the name of a workflow or a queue
    # Its overflow is a QUEUE too: workspace, that name, "live" or "holders"; "sizes", or "page#" and a number
    SCHEDULE = "schedule"  # workspace; workflow, or "task#" and a scheduled task's id
    STATE = "state"  # workspace, scope; the value's key
    PACKAGES = "packages"  # workspace; the digest of a list of packages and a platform
    CHAIN = "chain"  # workspace, chain id; "chain" or "asks"

    # Slots under a cap, and those who wait for one.
    LEGS = "legs"  # workspace, or "all" and after the first a share's number; "legs" or "machines"
    TURNS = "turns"  # workspace; "slots"
    STREAMS = "streams"  # workspace; "slots"
    LINE = "line"  # workspace, the kind and sort key of the slots' row; time and holder
    # The line for workers is a LINE too: workspace, "workers"; selector, time and leg
    WORKER = "worker"  # workspace; its key's id and its own

    # The employee.
    SESSION = "session"  # workspace, session id; "session", "pulse", or "log#" and a position
    SESSIONS = "sessions"  # workspace, and a month, "callers" or neither; time and session, or a caller
    TASK = "task"  # workspace; the id of a scheduled task
    FILES = "files"  # workspace; "head", or "shown" for the scripts that a command's question has shown
    UPLOAD = "upload"  # workspace; file id, or "link#" and a digest
    COMMAND = "command"  # workspace; the digest of the command's id
    COMPLETION = "completion"  # workspace; completion id, or "slots"

    def pk(self, *parts: str) -> str:
        """Return the partition key of this kind with these parts, such as `run#<workspace>#<name>#<id>`."""
        return "#".join((self.value, *parts))


class DueKind(StrEnum):
    """The kinds of work that the tick looks for. Each names its partitions of the table's `due` index."""

    SCHEDULE = "schedule"
    RUN = "run"
    TURN = "turn"
    ASK = "ask"
    ALERT = "alert"
    FILES = "files"
    REVIEW = "review"
    CLEANUP = "cleanup"


class ObjectKind(StrEnum):
    """The kinds of objects in the bucket."""

    CONNECTIONS = "connections"  # the servers that owners have connected, and their tools' rules
    FILES = "files"  # the employee's files
    HANDOUTS = "handouts"  # copies of those that its replies link to
    LISTINGS = "listings"  # those servers' tools
    PACKAGES = "packages"  # archives of installed packages
    RUNS = "runs"  # runs' plans, states, logs and working files
    SESSIONS = "sessions"  # conversations, and the employee's profile
    TEMPORARY = "tmp"  # uploads and completions, which the bucket expires
    WIKI = "wiki"
    WORKFLOWS = "workflows"  # workflows and their source files

    def prefix(self, workspace_id: str, *folders: str) -> str:
        """Return what the keys in this folder begin with, such as `wiki/<workspace>/pages/`."""
        return "/".join((self.value, workspace_id, *folders, ""))


class SecretKind(StrEnum):
    """The kinds of secrets in Parameter Store. Workflows can name only those of the first kind."""

    SECRETS = ""
    CONNECTIONS = "connections/"
    TRIGGERS = "triggers/"
    WEBHOOKS = "webhooks/"

    def folder(self, workspace_id: str) -> str:
        """Return the workspace's folder, which is a path under the stack's name."""
        return self.value + workspace_id
