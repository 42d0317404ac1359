"""What a smaller file of a model loses: how that is measured, and what is assumed where it is not."""
