"""One module for each engine kind: its memory rules, its files, and what its log means."""
