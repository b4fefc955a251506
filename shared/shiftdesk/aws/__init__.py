"""Thin wrappers over the AWS services. Each raises `Unavailable` when its service fails."""
