"""The life of one Slice object, from its finalizer's arrival to its removal."""

import logging
import time
from collections.abc import Callable
from http import HTTPStatus

from .clients import SLICES, ApiError, Client, Json
from .formations import Formation, Steps

_FINALIZER = "accelerator.gke.io/slice-finalizer"
_READY = {
    "ACTIVE": "True",
    "ACTIVE_DEGRADED": "True",
    "SliceNotCreated": "Unknown",
    "SliceHealthProbeFailed": "Unknown",
}
_RETRY = "slice.gke.io/retry-on-failure"
_RETRY_SECONDS = 0.2


class Slice:
    def __init__(self, kubernetes: Client, resource: Json, plan: Callable[[], Formation]) -> None:
        self.resource = resource
        self._kubernetes = kubernetes
        self._path = f"{SLICES}/{resource['metadata']['name']}"
        self._plan = plan
        self._reported = ("", "")
        self._life = self._live()

    def advance(self) -> None:
        """Does all that can be done without waiting."""
        next(self._life, None)

    @property
    def _is_deleted(self) -> bool:
        return "deletionTimestamp" in self.resource["metadata"]

    def _live(self) -> Steps:
        # As in GKE, a Slice that is deleted before it has its finalizer leaves nothing behind.
        while not self._is_deleted and not self._set_finalizers([_FINALIZER]):
            yield
        try:
            formation = self._plan()
        except ValueError as error:
            yield from self._stay_failed(str(error))
        else:
            if not self._is_deleted:
                yield from self._form(formation)
            yield from self._deform(formation)
        while not self._set_finalizers(None):
            yield

    def _form(self, formation: Formation) -> Steps:
        self._report("SliceNotCreated")
        retries = self.resource["metadata"].get("annotations", {}).get(_RETRY) == "true"
        while not self._is_deleted:
            try:
                yield from formation.form()
                break
            except ApiError as error:
                if not retries:
                    yield from self._stay_failed(str(error))
                    return
                self._report("SliceCreationFailed", str(error))
            yield from _pause()
        while not self._is_deleted:
            try:
                self._report(*formation.state())
            except ApiError as error:
                self._report("SliceHealthProbeFailed", str(error))
            yield

    def _stay_failed(self, message: str) -> Steps:
        while not self._is_deleted:
            self._report("SliceCreationFailed", message)
            yield

    def _deform(self, formation: Formation) -> Steps:
        while True:
            try:
                for _ in formation.deform():
                    self._report("DEACTIVATING")
                    yield
                return
            except ApiError as error:
                self._report("DEACTIVATING", str(error))
            yield from _pause()

    def _set_finalizers(self, finalizers: list[str] | None) -> bool:
        return self._patch(self._path, {"finalizers": finalizers})

    def _report(self, reason: str, message: str = "") -> None:
        condition = {
            "type": "Ready",
            "status": _READY.get(reason, "False"),
            "reason": reason,
            "message": message,
            "lastTransitionTime": time.strftime("%FT%TZ", time.gmtime()),
        }
        if (reason, message) != self._reported and self._patch(
            f"{self._path}/status", {}, status={"conditions": [condition]}
        ):
            self._reported = reason, message

    def _patch(self, path: str, metadata: Json, **fields: Json) -> bool:
        """The uid keeps the patch off a later Slice of the same name."""
        body = {"metadata": {"uid": self.resource["metadata"]["uid"], **metadata}, **fields}
        try:
            self._kubernetes.call("PATCH", path, body)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                logging.warning("%s: %s", path, error)
            return False
        return True


def _pause() -> Steps:
    until = time.monotonic() + _RETRY_SECONDS
    while time.monotonic() < until:
        yield
