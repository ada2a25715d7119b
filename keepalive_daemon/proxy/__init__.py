"""The model proxy: a relay between OpenCode and its providers."""
