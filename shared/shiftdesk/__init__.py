"""A serverless MCP server: an AI employee, its wiki and its workflows."""

__version__ = "0.1.0"
