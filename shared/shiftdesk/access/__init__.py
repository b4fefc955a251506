"""Who may do what: workspaces, keys, admission, quotas and the audit trail."""
