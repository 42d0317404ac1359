"""The Windows installer, which is built on Linux and checked under Wine."""
