"""Runs the core against one live server."""
