"""The models that could be taken, and what is known of them."""
