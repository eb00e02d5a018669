"""An MCP server whose tools misbehave on request. Run as a script, it speaks over stdio."""

import json
import os
import sys

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError


def make_server(calls):
    server = MCPServer("fake", log_level="CRITICAL")

    @server.tool()
    async def search(query: str) -> str:
        """Searches."""
        calls.append(query)
        if query == "hang":
            await anyio.sleep_forever()
        if query == "die":
            os._exit(1)
        if query == "fail":
            print("my key is", os.environ.get("KEY"), file=sys.stderr, flush=True)
            raise ToolError(f"bad key {os.environ.get('KEY')}")
        if query == "environment":
            return json.dumps(dict(os.environ))
        return f"found {query}"

    @server.tool()
    def list_filings(identifier: str) -> str:
        return f"filings of {identifier}"

    @server.tool()
    def read_filing(accession: str) -> str:
        return f"text of {accession}"

    @server.tool()
    def delete_everything() -> str:
        calls.append("deleted")
        return "deleted"

    return server


if __name__ == "__main__":
    make_server([]).run()
