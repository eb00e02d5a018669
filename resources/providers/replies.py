"""Every reply, kept as it came. Those of an unfinished sync are reused, so a restart asks nothing twice."""

import gzip
import shutil
from datetime import timedelta
from hashlib import sha256
from pathlib import Path

from agency_assets.core.contracts.raw import ProviderReply
from resources.runtime import clock
from resources.storage.files import replacing, write_text

_REUSABLE_FOR = timedelta(hours=2)


class ReplyStore:
    def __init__(self, home: Path, sync: str) -> None:
        """Only a sync of the same name takes up an unfinished one's replies."""
        self._folder, self._sync = home / "replies", sync
        self._pending = self._folder / "pending"
        self.received: dict[str, ProviderReply] = {}

    def _note(self, url: str) -> Path:
        return self._pending / f"{sha256(f'{self._sync} {url}'.encode()).hexdigest()}.json"

    def body_path(self, body_hash: str) -> Path:
        return self._folder / body_hash[:2] / f"{body_hash}.gz"

    def recall(self, url: str) -> bytes | None:
        if not (note := self._note(url)).exists():
            return None
        reply = ProviderReply.model_validate_json(note.read_bytes())
        if clock.now() - reply.retrieved_at > _REUSABLE_FOR:
            return None
        self.received[url] = reply
        return gzip.decompress(self.body_path(reply.sha256).read_bytes())

    def keep(self, provider: str, url: str, body: bytes) -> None:
        body_hash = sha256(body).hexdigest()
        if not self.body_path(body_hash).exists():
            with replacing(self.body_path(body_hash)) as scratch:
                scratch.write_bytes(gzip.compress(body, 3))
        reply = ProviderReply(provider=provider, url=url, retrieved_at=clock.now(), sha256=body_hash, size=len(body))
        write_text(self._note(url), reply.model_dump_json())
        self.received[url] = reply

    def distrust_last(self) -> None:
        """It stays on record, but a restart asks again."""
        if self.received:
            self._note(next(reversed(self.received))).unlink(missing_ok=True)

    def finish(self) -> None:
        shutil.rmtree(self._pending, ignore_errors=True)
