"""Everything that knows how OpenCode speaks: one adapter per generation behind one protocol."""
