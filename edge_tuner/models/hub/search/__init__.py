"""Searches Hugging Face for models, and reads their headers."""
