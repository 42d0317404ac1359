"""The window. Widgets lay out and forward; decisions are made in `app`."""
