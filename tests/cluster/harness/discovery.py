"""Checks the emulator's record of its traffic against Google's description of the Compute API."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

Json = dict[str, Any]

_TYPES: dict[str, list[type]] = {
    "string": [str],
    "integer": [int],
    "number": [int, float],
    "boolean": [bool],
}
_INTEGERS = {
    "int32": range(-(2**31), 2**31),
    "int64": range(-(2**63), 2**63),
    "uint32": range(2**32),
    "uint64": range(2**64),
}


class Description:
    def __init__(self, path: Path) -> None:
        document = json.loads(path.read_text())
        self._schemas: Json = document["schemas"]
        self._methods = [
            method
            for resource in document["resources"].values()
            for method in resource["methods"].values()
        ]
        self._add_what_the_extract_lacks()

    def method_of(self, exchange: Json) -> tuple[Json, dict[str, str]] | None:
        """The method, and the parameters in the path."""
        for method in self._methods:
            pattern = re.sub(r"\{\+(\w+)\}", r"(?P<\1>.+)", method["path"])
            pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", pattern)
            match = re.fullmatch(f"/compute/beta/{pattern}", exchange["path"])
            if match and method["httpMethod"] == exchange["method"]:
                return method, match.groupdict()
        return None

    def problems(self, exchange: Json) -> Iterator[str]:
        if not (found := self.method_of(exchange)):
            yield f"{exchange['method']} {exchange['path']}: no such method"
            return
        method, in_path = found
        for location, given in (("path", in_path), ("query", exchange["query"])):
            for name, text in given.items():
                yield from self._check_parameter(method["parameters"], location, name, text)
        if ("request" in exchange) != ("request" in method):
            yield f"{method['id']}: the body is missing or unexpected"
        elif "request" in exchange:
            body = exchange["request"]
            if method["httpMethod"] == "PATCH":  # a merge patch, where null clears a field
                body = {key: "" if value is None else value for key, value in body.items()}
            yield from self._check(body, method["request"], "request", is_input=True)
        if exchange["status"] == 200:
            yield from self._check(exchange["reply"], method["response"], "reply", is_input=False)

    def _check_parameter(self, known: Json, location: str, name: str, text: str) -> Iterator[str]:
        if (location, name) == ("query", "fields"):
            return  # every method of Google's takes it, and the extract lists no such parameters
        schema = known.get(name, {})
        if schema.get("location") != location:
            yield f"{name}: no such {location} parameter"
        else:
            value = text if schema["type"] == "string" else json.loads(text)
            yield from self._check(value, schema, name, is_input=True)

    def _check(self, value: Any, schema: Json, where: str, is_input: bool) -> Iterator[str]:
        if is_input and schema.get("readOnly"):
            yield f"{where}: is output only"
        schema = self._schemas[schema["$ref"]] if "$ref" in schema else schema
        if schema["type"] == "object" and isinstance(value, dict):
            for key, member in value.items():
                if of := schema.get("properties", {}).get(key, schema.get("additionalProperties")):
                    yield from self._check(member, of, f"{where}.{key}", is_input)
                else:
                    yield f"{where}.{key}: no such field"
        elif schema["type"] == "array" and isinstance(value, list):
            for item in value:
                yield from self._check(item, schema["items"], f"{where}[]", is_input)
        elif not _fits(value, schema) or (
            where.endswith(".kind") and value != schema.get("default", value)
        ):
            yield f"{where}: {value!r} is not allowed"

    def _add_what_the_extract_lacks(self) -> None:
        """The extract has neither the zone's lists nor a VM, and predates acceleratorTopologyIds.

        These few lines are therefore the project's own word. What they refer to is Google's.
        """
        text = {"type": "string"}
        ids = {"type": "object", "additionalProperties": text}
        place = self._schemas["ResourceStatusPhysicalHostTopology"]["properties"]
        place["additionalAttributes"] = _object(acceleratorTopologyIds=ids)
        common = dict.fromkeys(("kind", "id", "name", "selfLink", "zone"), text)
        instance = _object(
            **common,
            machineType=text,
            metadata=_object(items={"type": "array", "items": _object(key=text, value=text)}),
            status=self._schemas["ManagedInstance"]["properties"]["instanceStatus"],
            scheduling=self._schemas["ManagedInstancePropertiesFromFlexibilityPolicy"],
            resourceStatus={"$ref": "ResourceStatus"},
        )
        (blocks,) = (m for m in self._methods if m["id"] == "compute.reservationBlocks.list")

        def add(name: str, path: str, response: Json) -> None:
            parameters = {**blocks["parameters"], "instance": {**text, "location": "path"}}
            path = f"projects/{{project}}/zones/{{zone}}/{path}"
            method = {"id": f"compute.{name}", "path": path, "parameters": parameters}
            self._methods.append({**method, "httpMethod": "GET", "response": response})

        add("instances.get", "instances/{instance}", instance)
        for name, item in {
            "instances": instance,
            "instanceGroupManagers": {"$ref": "InstanceGroupManager"},
            "reservations": _object(**common, status=text),
        }.items():
            items = {"type": "array", "items": item}
            add(f"{name}.list", name, _object(kind=text, items=items, nextPageToken=text))


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties}


def _fits(value: Any, schema: Json) -> bool:
    if type(value) not in _TYPES.get(schema["type"], []):
        return False
    try:
        if schema.get("format") == "google-datetime":
            return datetime.fromisoformat(value).tzinfo is not None
        if schema.get("format") in _INTEGERS:
            return int(value) in _INTEGERS[schema["format"]]
    except ValueError:
        return False
    if "pattern" in schema and not re.fullmatch(schema["pattern"], value):
        return False
    return value in schema.get("enum", [value])
