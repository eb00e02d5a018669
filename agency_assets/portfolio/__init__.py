"""The account at 08:00, and the gates that say whether a ticker could be bought."""
