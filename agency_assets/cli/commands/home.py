"""Starting, checking and saving a home."""

from pathlib import Path
from typing import Annotated

import typer

from agency_assets.cli.help import examples
from agency_assets.cli.options import HomeOption, open_home, readable_home, with_json
from resources.runtime.helper_process import preparing

app = typer.Typer()


@app.command(epilog=examples("demo", "demo --home ~/agency-demo"))
def demo(home: HomeOption = None) -> None:
    """Build a home on a synthetic market, and run the whole graph on it."""
    with preparing("great_expectations"):
        from agency_assets.cli.demo import run_demo

        run_demo(home)


@app.command(epilog=examples("up", "up --port 4000"))
def up(
    port: Annotated[int, typer.Option(min=1, max=65534, help="Dagit's. The desk takes the next.")] = 3000,
    host: Annotated[str, typer.Option(help="Only for a container: Dagit has no login.")] = "127.0.0.1",
    home: HomeOption = None,
) -> None:
    """Start the desk, Dagit and Dagster's daemon on loopback. A paper home then trades, and sends its cards."""
    from agency_assets.cli.up import run_up

    run_up(open_home(home), host, port)


@app.command(epilog=examples("doctor"))
@with_json
def doctor(home: HomeOption = None) -> None:
    """Check keys, policy, clock, disk, data and providers, and rehearse the gates."""
    from agency_assets.cli.doctor import run_doctor

    run_doctor(open_home(home))


@app.command(epilog=examples("verify"))
@with_json
def verify(home: HomeOption = None) -> None:
    """Prove that the audit chain is whole and that past sessions reproduce."""
    from agency_assets.cli.verify import verify_home

    with readable_home(home) as opened:
        verify_home(opened)


@app.command(epilog=examples("versions", "versions 3fa9c1"))
@with_json
def versions(
    dependency_hash: Annotated[str | None, typer.Argument(metavar="[HASH]", help="A hash, or its beginning.")] = None,
    home: HomeOption = None,
) -> None:
    """List the plans' dependency hashes, or the packages behind one."""
    from agency_assets.cli.versions import list_hashes, show_versions

    with readable_home(home) as opened:
        show_versions(opened, dependency_hash) if dependency_hash else list_hashes(opened)


@app.command(epilog=examples("repair", "repair --from agency.zip"))
@with_json
def repair(
    backups: Annotated[
        list[Path] | None, typer.Option("--from", metavar="FILE", help="Also look for whole files in this backup.")
    ] = None,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Give up what cannot be mended, so that the home works again.")
    ] = False,
    home: HomeOption = None,
) -> None:
    """Find missing, truncated and altered files, and rebuild them from the sources."""
    from agency_assets.cli.repair import run_repair

    run_repair(home, backups or [], accept_loss)


@app.command(epilog=examples("backup", "backup agency.zip"))
def backup(file: Annotated[Path | None, typer.Argument(metavar="[FILE]")] = None, home: HomeOption = None) -> None:
    """Save the home as one archive, without its keys. `agency up` may keep running."""
    from agency_assets.cli.backup import back_up

    with readable_home(home) as opened:
        back_up(opened, file)


@app.command(epilog=examples("restore agency.zip --home restored"))
def restore(file: Annotated[Path, typer.Argument(metavar="FILE")], home: HomeOption = None) -> None:
    """Verify a backup, and unpack it into a new folder. A paper home comes back halted."""
    from agency_assets.cli import backup as command

    command.restore(file, home)
