"""The entry point of the `rlzoo` command."""

import gc
import io
import signal
import sys
import time
from collections.abc import Sequence

from rlzoo.errors import InputError, Interrupted, RunError
from rlzoo.redaction import redact_secrets


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default `sys.argv[1:]`, and return its exit status."""
    start_time = time.perf_counter()
    arguments = list(sys.argv[1:] if argv is None else argv)
    # Importing torch creates a million long-lived objects. The higher threshold and `gc.freeze`
    # keep the garbage collector from scanning them repeatedly, at startup and again at exit.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # a path need not be UTF-8
    try:
        if arguments[:1] == ["train"]:
            from rlzoo.cli.train import run_train_command

            run_train_command(arguments[1:], start_time)
        else:
            from rlzoo.cli.commands import run_command

            run_command(arguments)
    except (InputError, RunError) as error:
        print(f"Error: {redact_secrets(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as error:
        return 128 + (error.signal_number if isinstance(error, Interrupted) else signal.SIGINT)
    finally:
        gc.freeze()
    return 0
