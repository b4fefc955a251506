"""A workspace's Markdown pages: their versions, lists, search and links."""
