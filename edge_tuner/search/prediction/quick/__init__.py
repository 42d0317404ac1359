"""A prediction cut down to a text model's waits, so that hundreds of models can be compared in a second.

It plays the real schedule at the real step costs. It has no router, ledger or records, and one plain engine
stands in for the schedulers of all kinds. docs/choosing.md says how far it is from the full prediction.
"""
