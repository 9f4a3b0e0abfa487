"""From a request to the groups of runs that are still to train."""
