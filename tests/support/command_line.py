"""The real command tree, for tests that read commands from help texts and the manual."""

import typer

from agency_assets.cli.main import app

ROOT = typer.main.get_command(app)


def commands(command=ROOT, path=()):
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, (*path, name))


def parse(arguments):
    """Checks names, options and values as the command would, and runs nothing. Gives the command's path."""
    command, path, rest = ROOT, [], list(arguments)
    while rest and rest[0] in getattr(command, "commands", {}):
        command = command.commands[rest[0]]
        path.append(rest.pop(0))
    assert not (hasattr(command, "commands") and rest and not rest[0].startswith("-")), f"no command {rest[0]}"
    if rest not in (["--help"], ["--version"], ["--install-completion"]):
        command.make_context("agency", rest)
    else:
        assert rest[0] in [name for one in command.get_params(typer.Context(command)) for name in one.opts]
    return tuple(path)
