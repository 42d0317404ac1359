"""The benchmark of cut links."""
