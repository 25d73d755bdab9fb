"""One adapter a library, from a `Program` to an `Outcome`. Each is imported on first use."""
