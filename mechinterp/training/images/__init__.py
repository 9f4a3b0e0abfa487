"""For tasks on images: batches from memory or disk, and the linear probe of an encoder."""
