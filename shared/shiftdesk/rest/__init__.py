"""REST: files in, chat, triggers, sessions and runs."""
