"""Logs in to a device with the system's ssh."""

ASKPASS_VARIABLE = "EDGE_TUNER_ASKPASS"  # PORT:TOKEN, where `askpass` finds the app. Only ssh is given it
