"""The agent function. Only this package imports pydantic-ai, which takes a second to load."""
