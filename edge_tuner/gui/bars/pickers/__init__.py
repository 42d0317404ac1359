"""The menus of the top bar. Each is filled every time that it opens."""
