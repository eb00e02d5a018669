"""The text of a PDF. A stranger's file is read in a process of its own, which can be stopped."""

import logging
import subprocess
import sys
from io import BytesIO
from pathlib import Path

_MAX_MEMORY_BYTES = 2 * 1024**3
_REFUSED = 3


class PdfError(Exception):
    pass


def pdf_text(content: bytes, first_page: int, max_pages: int, max_chars: int, seconds: float) -> str:
    if b"%PDF-" not in content[:1024]:
        raise PdfError("The file is not a PDF.")
    from mcp.client.stdio import get_default_environment

    command = [sys.executable, "-P", str(Path(__file__)), *map(str, (first_page, max_pages, max_chars))]
    try:
        ended = subprocess.run(
            command, input=content, capture_output=True, timeout=seconds, env=get_default_environment(), check=False
        )
    except subprocess.TimeoutExpired:
        raise PdfError(f"Reading the PDF took more than {seconds:g} s.") from None
    text = ended.stdout.decode(errors="replace")
    if ended.returncode:
        raise PdfError(text if ended.returncode == _REFUSED else "The PDF is damaged, encrypted or too complex.")
    return text


def _read(content: bytes, first_page: int, max_pages: int, max_chars: int) -> str:
    from pypdf import PdfReader

    pages, texts = PdfReader(BytesIO(content)).pages, dict[int, str]()
    if first_page > len(pages):
        raise PdfError(f"The PDF has only {len(pages)} pages.")
    for number in range(first_page, min(len(pages) + 1, first_page + max_pages)):
        texts[number] = pages[number - 1].extract_text()[: max_chars * 2].strip()
        if sum(map(len, texts.values())) >= max_chars:
            break
    if not any(texts.values()):
        raise PdfError("These pages hold no text. They may be scanned images.")
    body = "\n\n".join(f"[page {number}]\n{text}" for number, text in texts.items())
    return f"Pages {first_page} to {max(texts)} of {len(pages)}.\n\n{body}"


def _main() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
    logging.disable()
    try:
        text, code = _read(sys.stdin.buffer.read(), *map(int, sys.argv[1:])), 0
    except PdfError as error:
        text, code = str(error), _REFUSED
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.exit(code)


if __name__ == "__main__":
    _main()
