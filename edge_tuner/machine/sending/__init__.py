"""Sends this computer's models and workloads to a far machine, and keeps track of the copies there.

`parcels`, `sender`, `pacing` and `locating` run on the laptop. `store` and `arrival` run on the device,
behind its `files` part. `messages` is what passes between the two.
"""
