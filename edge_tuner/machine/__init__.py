"""The one way to a computer that Edge Tuner acts on: this one, or one that is reached over SSH."""
