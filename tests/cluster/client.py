"""The command line of a rig, with small parts."""

import signal

from semdist import cli
from tests.support import shrink


def main():
    # A shell's background job ignores Ctrl-C, and so would its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    shrink()
    cli.main()
