"""The one trainer: tasks, losses, optimisers, and the scanned and vmapped loop."""
