"""The tools. `catalog` declares them; the module named for a tool answers it."""
