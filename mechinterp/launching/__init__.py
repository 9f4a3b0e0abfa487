"""Start a sweep's shards on other machines."""
