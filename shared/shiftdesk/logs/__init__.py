"""Logs: `sink` and `restore` run in the runner; `store` and `reader` where there are AWS rights."""
