"""The installed `agency` program. It is apart from main.py, so that Ctrl-C is quiet during the imports too."""

import signal


def start() -> None:
    usual = signal.getsignal(signal.SIGINT)
    # Before and after the command there is nothing to tidy up, so the signal may simply end the process.
    abrupt = signal.SIG_DFL if usual is signal.default_int_handler else usual
    signal.signal(signal.SIGINT, abrupt)
    from agency_assets.cli.main import main

    try:
        signal.signal(signal.SIGINT, usual)
        main()
    finally:
        signal.signal(signal.SIGINT, abrupt)
