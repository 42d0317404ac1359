"""A session as one OpenAI-compatible endpoint."""
