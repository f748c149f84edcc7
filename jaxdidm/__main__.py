"""`python -m jaxdidm` is the `jaxdidm` command."""

import sys

from jaxdidm._cli import main

if __name__ == "__main__":
    sys.exit(main())
