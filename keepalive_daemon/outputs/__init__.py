"""Where decisions go: heartbeat lines, the log, notifications and metrics."""
