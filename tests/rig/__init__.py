"""A scripted model, a real OpenCode server in a throwaway home, and the gauntlet."""
