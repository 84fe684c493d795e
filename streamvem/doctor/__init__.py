"""Finding what is wrong with an array from a few seconds of its audio."""
