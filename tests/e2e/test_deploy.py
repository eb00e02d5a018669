"""The container and the service stay hardened. Each rule is shown to fail on the setting that it forbids."""

import re
import socket
from pathlib import Path

import pytest
import yaml

from resources.runtime import heartbeat

DEPLOY = Path(__file__).parents[2] / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
SERVICE = COMPOSE["services"]["agency"]


def weaknesses(service):
    options, variables = service.get("security_opt", []), service.get("environment", {})
    mounted = [one["source"] if isinstance(one, dict) else one.split(":")[0] for one in service.get("volumes", [])]
    rules = {
        "privileged": not service.get("privileged"),
        "capabilities": service.get("cap_drop") == ["ALL"] and not service.get("cap_add"),
        "host namespace": all(service.get(name) != "host" for name in ("pid", "ipc", "network_mode", "userns_mode")),
        "bind mount": set(mounted) <= set(COMPOSE["volumes"]) and not service.get("devices"),
        "root": re.fullmatch(r"[1-9]\d*:[1-9]\d*", str(service.get("user"))),
        "writable root": service.get("read_only") is True,
        "new privileges": "no-new-privileges:true" in options,
        "unconfined": not any("unconfined" in option for option in options),
        "no limit": all(service.get(name) for name in ("pids_limit", "mem_limit", "cpus")),
        "public port": all(str(port).startswith("127.0.0.1:") for port in service.get("ports", [])),
        "live flag or secret": variables == {"LIVE_TRADING_ENABLED": "false", "ALPACA_PAPER_TRADE": "true"},
        "no health check": "test" in (service.get("healthcheck") or {}),
    }
    return [name for name, holds in rules.items() if not holds]


def test_every_service_is_hardened():
    assert [weaknesses(service) for service in COMPOSE["services"].values()] == [[]]


@pytest.mark.parametrize(
    ("setting", "weakness"),
    [
        ({"privileged": True}, "privileged"),
        *(({"cap_add": [one]}, "capabilities") for one in ("SYS_ADMIN", "SYS_MODULE", "NET_RAW", "DAC_READ_SEARCH")),
        ({"cap_drop": []}, "capabilities"),
        *(({name: "host"}, "host namespace") for name in ("pid", "ipc", "network_mode")),
        ({"volumes": ["/:/host"]}, "bind mount"),
        ({"volumes": [{"type": "bind", "source": "/var/run/docker.sock", "target": "/d"}]}, "bind mount"),
        ({"user": "0:0"}, "root"),
        ({"read_only": False}, "writable root"),
        ({"security_opt": []}, "new privileges"),
        ({"security_opt": ["no-new-privileges:true", "seccomp:unconfined"]}, "unconfined"),
        ({"pids_limit": None}, "no limit"),
        ({"ports": ["3000:3000"]}, "public port"),
        ({"environment": SERVICE["environment"] | {"LIVE_TRADING_ENABLED": "true"}}, "live flag or secret"),
        ({"environment": SERVICE["environment"] | {"ALPACA_SECRET_KEY": "x"}}, "live flag or secret"),
        ({"healthcheck": {"disable": True}}, "no health check"),
    ],
)
def test_a_forbidden_setting_is_found(setting, weakness):
    assert weaknesses(SERVICE | setting) == [weakness]


def test_the_image_runs_as_the_services_user():
    assert re.findall(r"^USER (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE) == [SERVICE["user"]]


def test_systemd_hears_a_notification(monkeypatch, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        monkeypatch.chdir(tmp_path)
        listener.bind("notify")
        monkeypatch.setenv("NOTIFY_SOCKET", "notify")
        heartbeat.notify_systemd("WATCHDOG=1")
        assert listener.recv(100) == b"WATCHDOG=1"
