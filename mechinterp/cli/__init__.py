"""The `mechinterp` command."""
