"""The order of --help, and its examples. Plain text, since Rich's panels would double the wait."""

from typing import Any

from typer.core import TyperGroup

SECTIONS = {
    "Start here": ("demo", "init", "setup", "up", "doctor"),
    "Data and candidates": ("import", "sync", "universe"),
    "Look": ("status", "why", "sql", "models", "mcp"),
    "Plan and test": ("replay", "run", "signal", "attribution", "validate", "compare", "shadow"),
    "Answer cards": ("approvals", "approve", "reject", "away"),
    "Stop and go on": ("halt", "freeze", "sell", "flatten", "resume"),
    "Research": ("research", "watchlist"),
    "Records": ("tax", "verify", "versions", "repair", "backup", "restore"),
}


def examples(*commands: str) -> str:
    # \b keeps the lines from being wrapped into one.
    return "\n".join(["\b", f"Example{'s' * (len(commands) > 1)}:", *(f"  agency {one}" for one in commands)])


class Sections(TyperGroup):
    def format_commands(self, _context: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), self.commands[name].get_short_help_str(200)) for name in names])
