"""JSON over HTTP to the two servers that the controller stands between. Both are on loopback."""

import contextlib
import http.client
import json
import ssl
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from .. import SandboxError
from ..emulator import PROJECT, ZONE, Emulator
from ..layout import Layout, read_record

SLICES = "/apis/accelerator.gke.io/v1beta1/slices"
NODES = "/api/v1/nodes"
IN_ZONE = f"/compute/beta/projects/{PROJECT}/zones/{ZONE}"
IN_REGION = f"/compute/beta/projects/{PROJECT}/regions/{ZONE.rpartition('-')[0]}"
GROUPS = f"{IN_ZONE}/instanceGroupManagers"

_TIMEOUT_SECONDS = 60
_MAX_REPLY_BYTES = 16 << 20

Json = dict[str, Any]


class ApiError(SandboxError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status  # 0 if no usable reply came

    @property
    def may_pass(self) -> bool:
        return self.status in (0, HTTPStatus.TOO_MANY_REQUESTS) or self.status >= 500


class Client:
    def __init__(self, port: int, token: str, tls: ssl.SSLContext | None = None) -> None:
        self._port = port
        self._token = token
        self._tls = tls

    def call(
        self, method: str, path: str, body: Json | str | None = None, ignore: int | None = None
    ) -> Json:
        """A body of text is YAML. A reply with the status to ignore reads as {}."""
        with self._exchange(method, path, body) as reply:
            content = dict(json.loads(reply.read(_MAX_REPLY_BYTES)))
        if reply.status == ignore:
            return {}
        if reply.status >= HTTPStatus.BAD_REQUEST:
            raise ApiError(content.get("error", content)["message"], reply.status)
        return content

    def items(self, path: str, key: str = "items", method: str = "GET") -> Iterator[Json]:
        """All pages of a list of Compute Engine's."""
        page = self.call(method, path)
        yield from page.get(key, [])
        while token := page.get("nextPageToken"):
            page = self.call(method, f"{path}?{urlencode({'pageToken': token})}")
            yield from page.get(key, [])

    def watch(self, path: str, version: str) -> Iterator[Json]:
        """Kubernetes' events after a resource version, until the server ends the watch."""
        query = {"watch": 1, "resourceVersion": version, "timeoutSeconds": _TIMEOUT_SECONDS // 2}
        with self._exchange("GET", f"{path}?{urlencode(query)}", None) as reply:
            for line in reply:
                event = json.loads(line)
                if event.get("type", "ERROR") == "ERROR":
                    raise ApiError(f"the watch of {path} failed: {event}")
                yield event

    @contextlib.contextmanager
    def _exchange(
        self, method: str, path: str, body: Json | str | None
    ) -> Iterator[http.client.HTTPResponse]:
        connection = (
            http.client.HTTPSConnection("127.0.0.1", self._port, context=self._tls)
            if self._tls
            else http.client.HTTPConnection("127.0.0.1", self._port)
        )
        connection.timeout = _TIMEOUT_SECONDS
        form = "yaml" if isinstance(body, str) else "json"
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": f"application/{'merge-patch+json' if method == 'PATCH' else form}",
        }
        try:
            text = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, path, text and text.encode(), headers)
            yield connection.getresponse()
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise ApiError(f"{method} {path}: {error}") from error
        finally:
            connection.close()


def compute_client(layout: Layout) -> Client:
    emulator = Emulator(layout)
    return Client(emulator.port, emulator.token)


def kubernetes_client(layout: Layout) -> Client:
    """With an administrator's rights."""
    access = read_record(layout / "fabric/gke/private/admin.json")
    tls = ssl.create_default_context(cafile=access["ca_file"])
    return Client(access["port"], access["token"], tls)
