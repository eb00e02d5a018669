"""The parts behind `resources.mcp_client`."""
