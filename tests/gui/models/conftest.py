from tests.support.hub import searchable_hub
from tests.support.models_page import small_catalogue

__all__ = ["searchable_hub", "small_catalogue"]
