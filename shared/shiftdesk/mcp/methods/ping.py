"""`ping`."""

from shiftdesk.mcp import rpc

handle = rpc.method("ping", lambda call: {}, era="legacy")
