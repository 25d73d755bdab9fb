"""What `solve` returns, and how it is put into words."""
