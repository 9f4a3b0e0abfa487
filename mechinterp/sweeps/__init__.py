"""Studies as sweeps: plan, execute, store and measure."""
