"""How the worker's events reach its clients, however slow they are and however long they were away."""
