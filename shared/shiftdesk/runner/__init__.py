"""The function that executes steps. It has no AWS rights and talks only to control."""
