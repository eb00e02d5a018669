"""Gives the wheel one top-level package, since `resources` and `sensors` would collide with a user's own."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE, NESTED = "agency_assets", ("resources", "sensors")
_IMPORT = re.compile(rf"^( *)from ({'|'.join(NESTED)})\b".encode(), re.MULTILINE)


class NestPackages(BuildHookInterface):
    def initialize(self, version, build_data):
        self._folder = TemporaryDirectory()
        if version == "editable":
            return
        root = Path(self.root)
        for source in (path for name in (PACKAGE, *NESTED) for path in (root / name).rglob("*.py")):
            relative = source.relative_to(root)
            inside = relative if relative.parts[0] == PACKAGE else PACKAGE / relative
            (copy := Path(self._folder.name, inside)).parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(_IMPORT.sub(rf"\1from {PACKAGE}.\2".encode(), source.read_bytes()))
            build_data["force_include"][str(copy)] = inside.as_posix()
        for template in ("dagster.yaml", "workspace.yaml"):
            build_data["force_include"][str(root / template)] = f"{PACKAGE}/{template}"

    def finalize(self, *_):
        self._folder.cleanup()
