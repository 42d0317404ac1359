"""Reads traces and files of prompts, whose format is recognised by their content."""
