"""A second opinion from six voters and a portfolio manager. No plan or order reads it."""
