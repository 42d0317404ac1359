"""The jobs that measure quality: KL divergence for language models, and word errors for transcribers."""
