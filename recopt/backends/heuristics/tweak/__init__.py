"""Feature tweaking: the nearest point of each accepting leaf of a tree ensemble."""
