"""The bundled catalogue of GGUF models: its files, and the words that find a model in it."""
