"""The sweep of a home. Each configuration's run is stored by itself, so a sweep that was cut short resumes."""

import shutil
from hashlib import sha256
from pathlib import Path

import numpy as np

from agency_assets.core.performance import Run
from agency_assets.core.policy.bundle import Policy
from agency_assets.market.panel import Panel
from agency_assets.validation import harness
from agency_assets.validation.harness import Configuration
from resources.runtime.build_info import current_build
from resources.runtime.cluster import map_trials
from resources.storage.files import replacing

FOLDER = "sweeps"


def _sweep_family(shared: tuple[Panel, Policy], family: list[Configuration]) -> dict[Configuration, Run]:
    return harness.sweep(shared[0], family, shared[1])


def _fingerprint(panel: Panel, policy: Policy) -> str:
    found = sha256(f"{current_build()}{policy.model_dump_json()}{panel.sessions}".encode())
    for array in (*(part for part in panel if isinstance(part, np.ndarray)), *panel.signals.values()):
        found.update(array.tobytes())
    return found.hexdigest()[:16]


def stored_sweep(root: Path, panel: Panel, policy: Policy) -> dict[Configuration, Run]:
    """Only the newest sweep's runs are kept. The view `trials` remembers that the others were tried."""
    folder = root / FOLDER / _fingerprint(panel, policy)
    paths = {one: folder / f"{'-'.join(map(str, one))}.npy" for one in harness.grid(policy, list(panel.signals))}
    runs = {one: Run(*np.load(path)) for one, path in paths.items() if path.exists()}
    families = dict(enumerate(harness.families(one for one in paths if one not in runs)))
    for _, found in map_trials(_sweep_family, (panel, policy), families):
        for one, run in found.items():
            with replacing(paths[one]) as scratch, scratch.open("wb") as file:
                np.save(file, np.array(run))
        runs |= found
    for outdated in (other for other in folder.parent.iterdir() if other != folder):
        shutil.rmtree(outdated, ignore_errors=True)
    return {one: runs[one] for one in paths}
