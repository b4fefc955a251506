"""The MCP face: JSON-RPC over Streamable HTTP, a stateless function per method."""
