"""Rough predictions against speeds that others have published: the rows, the fit and the score."""
