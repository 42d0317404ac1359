"""The half of the tuner that works in simulation."""
