"""`wrap`: one OpenCode command under supervision, with nothing set up."""
