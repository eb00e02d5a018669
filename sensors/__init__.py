"""What starts a job without being asked."""
