"""Tries the wheel and the Linux installers as a user would."""
