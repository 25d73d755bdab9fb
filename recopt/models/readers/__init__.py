"""One module a library, which registers how its models are read and called."""
