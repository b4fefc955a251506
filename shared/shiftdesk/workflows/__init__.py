"""The workflow language: YAML in, a normalized plan out, and the catalog of stored workflows."""
