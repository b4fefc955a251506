"""Telling a workspace's owner, through its webhook, of what needs a person."""
