"""One module per function. Each has `handle(backend, event)`."""
