"""Agency's own downloads: bounded in size and time, with each redirect judged before it is followed."""

from collections.abc import Callable

import anyio
import httpx2

from agency_assets.core.tools import ToolError
from resources.tools.settings import ToolSettings

Check = Callable[[str], list[str]]
"""Refuses an address, or gives the IP addresses to connect to."""

_MAX_REDIRECTS = 5
# Uncompressed, so that the size limit bounds the memory used.
_HEADERS = {"User-Agent": "Agency research assistant", "Accept-Encoding": "identity"}


class UnreachableError(ToolError):
    """The host failed, rather than the request."""


def download(address: str, check: Check, limits: ToolSettings) -> bytes:
    try:
        return anyio.run(_follow, address, check, limits)
    except TimeoutError:
        raise UnreachableError(f"The download took more than {limits.call_seconds:g} s.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise UnreachableError(f"The download failed: {str(error) or type(error).__name__}.") from None


async def _follow(address: str, check: Check, limits: ToolSettings) -> bytes:
    with anyio.fail_after(limits.call_seconds):
        for _ in range(_MAX_REDIRECTS + 1):
            ips = await anyio.to_thread.run_sync(check, address, abandon_on_cancel=True)
            url = httpx2.URL(address)
            # A client per hop, as connections are pooled by IP address and not by the name that was verified.
            # No proxy, as it would resolve the name again.
            async with httpx2.AsyncClient(trust_env=False, timeout=None, headers=_HEADERS) as client:
                response = await _get(client, url, ips)
                if not response.has_redirect_location:
                    return await _body(response, limits.max_download_mb)
                address = str(url.join(response.headers["location"]))
    raise ToolError(f"The address redirects more than {_MAX_REDIRECTS} times.")


async def _get(client: httpx2.AsyncClient, url: httpx2.URL, ips: list[str]) -> httpx2.Response:
    request = client.build_request(
        "GET",
        url.copy_with(host=ips[0]),
        headers={"Host": url.netloc.decode()},
        extensions={"sni_hostname": url.raw_host.decode()},
    )
    try:
        return await client.send(request, stream=True)
    except httpx2.ConnectError:
        if len(ips) == 1:
            raise
        return await _get(client, url, ips[1:])


async def _body(response: httpx2.Response, max_mb: float) -> bytes:
    if response.status_code != 200:
        kind = UnreachableError if response.is_server_error else ToolError
        raise kind(f"The host answered with status {response.status_code}.")
    if response.headers.get("content-encoding", "identity") != "identity":
        raise ToolError("The host sent a compressed reply, which was not asked for.")
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > max_mb * 1e6:
            raise ToolError(f"The file is larger than {max_mb:g} MB.")
    return bytes(body)
