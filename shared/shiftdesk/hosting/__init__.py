"""Hosting many workspaces: their budgets, their share of the streams, suspension and deletion."""
