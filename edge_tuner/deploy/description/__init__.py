"""Says once what runs on a device, in terms that belong to no tool. `targets` writes it for each."""
