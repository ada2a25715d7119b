"""Every decision, with no I/O and no clock. Times are milliseconds on a clock that the caller gives."""
