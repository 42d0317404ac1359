"""Finding, ranking and measuring the models that a project could take."""
