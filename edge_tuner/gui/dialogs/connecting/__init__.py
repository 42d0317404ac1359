"""The dialogs that lead to a machine over SSH, and that take Edge Tuner off it again."""
