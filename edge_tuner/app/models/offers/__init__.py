"""Where the models to choose from come from, and how one gets onto a device and off it again."""
