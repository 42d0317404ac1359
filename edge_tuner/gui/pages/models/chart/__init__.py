"""The Models page's chart, and the button that measures quality."""
