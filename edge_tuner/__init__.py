"""Plan, measure and export model-serving set-ups for Jetsons and laptops."""

__version__ = "0.1.0"
