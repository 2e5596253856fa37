"""`python -m corefqa_jax` is the `corefqa` command."""

import sys

from corefqa_jax.cli.main import main

sys.exit(main())
