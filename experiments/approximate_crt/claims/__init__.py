"""The paper's statements, one file a study, each with the rule that decides it."""
