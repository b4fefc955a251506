"""Triggers: an outside event, with a secret of its own, starts a task or a workflow."""
