"""Writes what runs in the form that one tool takes. `table.py` lists the forms that can be exported."""
