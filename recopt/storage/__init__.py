"""How objects are pickled, and how the pickles of earlier releases are opened."""
