"""A supervisor for OpenCode: heartbeats, stall detection and recovery."""
