"""The front: it routes a request to its method function, and is the only one that waits."""
