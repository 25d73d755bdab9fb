"""The steps that are read from their fitted attributes: one module a library."""
