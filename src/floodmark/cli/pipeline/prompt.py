"""`floodmark sql` without a query: statements from a prompt, or from standard input."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from floodmark.admin.state import state_folder
from floodmark.cli.pipeline.interruptions import Interruptions
from floodmark.cli.pipeline.results import QueryPrinter
from floodmark.cli.pipeline.running import running_job
from floodmark.cli.tables import printable
from floodmark.errors import FloodmarkError

_GREETING = "End a statement with a semicolon. SHOW TABLES; lists the topics, and Ctrl-D leaves."
_EXIT_WORDS = {"exit", "quit", r"\q"}
_MAX_HISTORY = 1000


def prompt(printer: QueryPrinter) -> None:
    if not sys.stdin.isatty():
        # A script stops at its first failure.
        statements, rest = _split(printer, sys.stdin.read().removeprefix("\ufeff"))
        for statement in filter(None, [*statements, rest]):
            printer.run(statement)
        return

    print(_GREETING, file=sys.stderr)
    with _history(), suppress(EOFError):
        pending = ""
        while True:
            try:
                pending = _next_line(printer, pending)
            except KeyboardInterrupt:
                pending = ""
                print(file=sys.stderr)
            except FloodmarkError as error:
                if Interruptions.was_terminated:
                    raise
                pending = ""
                print(f"floodmark: {printable(str(error))}", file=sys.stderr)
    print(file=sys.stderr)


def _next_line(printer: QueryPrinter, pending: str) -> str:
    """Run the statements that the line completes, and return the start of the next."""
    # A statement has taken both signals for Ctrl-C, which the prompt outlives.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    line = input("      ...> " if pending else "floodmark> ")
    if not pending and line.strip().rstrip(";").lower() in _EXIT_WORDS:
        raise EOFError
    if ";" not in line:
        return f"{pending}{line}\n" if pending or line.strip() else ""
    statements, rest = _split(printer, f"{pending}{line}\n")
    for statement in statements:
        printer.run(statement)
    return rest


def _split(printer: QueryPrinter, text: str) -> tuple[list[str], str]:
    with running_job() as progress:
        from floodmark.pipeline.jobs.sql.query import split_statements

        with printer.spark.session(progress) as session:
            return split_statements(session, text)


@contextmanager
def _history() -> Iterator[None]:
    """Queries can hold private values, so only their author may read the file."""
    import readline

    file = state_folder() / "sql-history"
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(mode=0o600)
        readline.read_history_file(file)
    readline.set_history_length(_MAX_HISTORY)
    known = readline.get_current_history_length()
    try:
        yield
    finally:
        with suppress(OSError):
            # Appending keeps what another prompt has saved meanwhile.
            readline.append_history_file(readline.get_current_history_length() - known, file)
