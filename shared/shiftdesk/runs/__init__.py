"""Runs of workflows: their state, the rules that advance it, and the services that act on it."""
