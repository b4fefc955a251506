"""The owner's console: server-rendered pages over the product's services."""
