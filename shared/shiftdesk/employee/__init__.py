"""The workspace's AI employee: its conversations, files and shell."""
