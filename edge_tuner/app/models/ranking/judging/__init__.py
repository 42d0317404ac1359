"""Works out the verdict and the figures of one row."""
