"""Prepares and serves a deployment folder. This acts only on the machine that it runs on."""
