"""The statements that are tested, each with the rule that decides it."""
