"""OpenCode 1.x."""
