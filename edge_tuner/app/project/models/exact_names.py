"""Has a project store a model's exact name in place of the loose words that were typed for it."""

from msgspec.structs import replace

from edge_tuner.app.project.sources import ResolvedProject, is_attached
from edge_tuner.schema.project.project import Project
from edge_tuner.storage.catalogue.words import exact_model_name


def with_exact_model_name(project: Project, resolved: ResolvedProject) -> Project:
    """The project then keeps its model when the catalogue gains another that the same words would match.

    A server, an engine's store or a folder on the device may have a model of just that name, which stays.
    """
    if is_attached(project) or resolved.model.store or resolved.model.folder:
        return project
    return replace(project, model=exact_model_name(project.model))
