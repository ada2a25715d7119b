"""What people read: the status table and the report."""
