"""The `shiftdesk` command."""
