"""Advice that outlives a refit: `refit`, `survival` and `harden`."""
