"""The war room: six voters and a portfolio manager, the shadow CIO. It records opinions, and nothing reads them."""
