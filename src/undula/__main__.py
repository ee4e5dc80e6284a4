"""``python -m undula``."""

from undula.cli import main

main()
