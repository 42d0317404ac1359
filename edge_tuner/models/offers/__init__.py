"""Makes offers of the models on this machine's disks."""
