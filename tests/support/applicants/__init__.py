"""Small lending problems as users bring them: real amounts, odd rows, and few stated rules."""
