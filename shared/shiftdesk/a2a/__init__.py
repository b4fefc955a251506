"""A2A 1.0 and 0.3 over JSON-RPC. A context is a session, and a task is one of its turns."""
