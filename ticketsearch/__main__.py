"""The process entry point of the `ticketsearch` command."""

import gc
import sys

lazy from ticketsearch.cli import main


def run() -> int:
    """Run the command with less frequent garbage collection, and return its exit status."""
    # Collections during imports and at exit would take a fifth of a short command's run time.
    gc.set_threshold(200_000)
    # `import openvino` skips its slow model converter if that is missing. Conversion runs in a subprocess.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    try:
        return main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    raise SystemExit(run())
