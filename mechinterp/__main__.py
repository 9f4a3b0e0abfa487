"""`python -m mechinterp`."""

from .cli.main import main

raise SystemExit(main())
