from tests.support.window import answers, open_app, window

__all__ = ["answers", "open_app", "window"]
