"""`python -m streammerge`."""

from streammerge.cli.main import main

main()
