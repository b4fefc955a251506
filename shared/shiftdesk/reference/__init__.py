"""The reference texts that models read."""
