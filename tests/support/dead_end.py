"""A proxy that passes nothing on. With it, a request that would leave this machine fails its test."""

from tests.support.servers import _Handler, _Server


class _Tunnels(_Handler):
    do_CONNECT = _Handler.do_GET  # noqa: N815


class DeadEnd(_Server):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Tunnels
        self._asked = []

    def handle(self, handler):
        self._asked.append(handler.path)
        handler.reply(403)

    def variables(self):
        """Python, uv, rattler and Docker's client all go by these."""
        named = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), self.url)
        named["no_proxy"] = "127.0.0.1,localhost,::1"
        return named | {name.upper(): value for name, value in named.items()}

    def take(self):
        """What has been asked for since the last call."""
        asked, self._asked = self._asked, []
        return asked
