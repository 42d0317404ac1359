"""What can be asked of a machine, with one plain class for each subject.

A part is both the interface and the code that runs on the machine, so its public methods follow one rule:

- The arguments and the result are annotated, with types that msgspec can carry. A `Kind` travels as its name.
- A path of the machine is a `str`, since the two ends may have different systems.
- An error is an `EdgeTunerError`, which keeps its class across a link.
- Long work takes the keyword arguments `on_progress` and `cancelled`.
- A call is coarse, because a round trip may take 50 ms or more.
"""
