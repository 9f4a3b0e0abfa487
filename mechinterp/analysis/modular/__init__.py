"""Networks that add modulo n: frequencies, circles, clusters and which algorithm they use."""
