"""Snapshots of a directory: `folder` runs in the runner, and `store` where there are AWS rights."""
