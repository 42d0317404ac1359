"""Installs and removes engines and their starter models, on the machine that this runs on."""
