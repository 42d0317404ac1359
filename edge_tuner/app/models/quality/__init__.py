"""Measures what a smaller file loses, looks up what is known of that, and holds files to a floor."""
