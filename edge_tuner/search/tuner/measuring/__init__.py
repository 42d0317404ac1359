"""The half of the tuner that runs real trials, and decides which comes next."""
