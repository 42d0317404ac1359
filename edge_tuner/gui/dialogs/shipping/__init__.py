"""The dialogs around an export: its options, its next steps, and the check of the devices that run it."""
