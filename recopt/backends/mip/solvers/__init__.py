"""One adapter for each solver library, which it imports on first use."""
