"""The models that a machine has or could get, as offers."""
