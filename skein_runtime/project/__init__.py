"""The set-up of a project and of its user: the check, rules, formatters and hooks."""
