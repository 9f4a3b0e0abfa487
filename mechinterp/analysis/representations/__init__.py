"""What a population of units represents: separation, decoding, rank, and their controls."""
