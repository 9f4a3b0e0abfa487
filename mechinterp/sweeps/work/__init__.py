"""Train and measure what a plan lists."""
