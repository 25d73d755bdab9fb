"""recopt beside other tools."""
