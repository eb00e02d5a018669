"""The dependency hash, and the versions behind it."""

import json
from importlib import metadata

from agency_assets.core.records import Plan
from resources.runtime.build_info import dependency_hash, versions_in


def site(folder, *packages):
    for package in packages:
        (folder / f"{package}.dist-info").mkdir(parents=True)
    return str(folder)


def test_the_hash_follows_every_version_and_neither_paths_nor_order(tmp_path):
    own = site(tmp_path / "site-packages", "alpaca_py-0.4", "LiteLLM-1.0", "agency-1.0")
    vendored = site(tmp_path / "site-packages/setuptools/_vendor", "wheel-0.1")
    spread = [site(tmp_path / "a", "litellm-1.0"), site(tmp_path / "b", "alpaca_py-0.4"), str(tmp_path / "absent")]
    assert versions_in([own, vendored]) == {"alpaca-py": "0.4", "litellm": "1.0"}
    assert dependency_hash(versions_in([own])) == dependency_hash(versions_in(spread))
    newer = site(tmp_path / "c", "alpaca_py-0.4", "litellm-1.1")
    assert dependency_hash(versions_in([own])) != dependency_hash(versions_in([newer]))


def test_a_recorded_hash_leads_to_its_versions(traded_home, agency):
    recorded = traded_home.ledger.last(Plan).build.dependency_hash
    assert recorded in agency("versions").out
    versions = json.loads(agency("versions", recorded[:6], "--json").out)["versions"]
    assert all(versions[name] == metadata.version(name) for name in ("litellm", "alpaca-py", "dagster"))
    assert dependency_hash(versions) == recorded
    assert "No dependency hash" in agency("versions", "xyz").err
