"""Moving a folder of workflows, their files and wiki pages into a workspace, and out again."""
