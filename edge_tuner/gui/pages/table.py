"""The window's pages, in order. Each is imported and made when it is first needed.

Those that draw charts would otherwise add half a second to the start.
"""

from importlib import import_module

from edge_tuner.gui.pages.page import Page, PageContext

PAGES = {  # the title, and the package that has `page.py` with the class `<title>Page`
    "Device": "device",
    "Models": "models",
    "Plan": "plan",
    "Run": "run",
    "Compare": "compare",
    "Tune": "tune",
    "Playground": "playground",
}
FIRST_PAGE = "Plan"


def make_page(title: str, context: PageContext) -> Page:
    page: Page = getattr(import_module(f"{__package__}.{PAGES[title]}.page"), f"{title}Page")(context)
    return page
