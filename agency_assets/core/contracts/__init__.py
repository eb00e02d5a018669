"""What one row of each table holds."""
