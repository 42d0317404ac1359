"""The Models page's table, with its search box and its columns."""
