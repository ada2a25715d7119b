"""The call sequences that bring a run back, and the journal that lets them outlive the daemon."""
