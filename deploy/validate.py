"""Checks manifests offline: python -m deploy.validate MANIFESTS.yaml CRD.yaml...

Custom resources are checked against the CustomResourceDefinitions given, and the rest against
Kubernetes' own schemas. A field that a schema lacks is an error, as is a kind that has none.
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jsonschema
import kubernetes_validate
import yaml

_KUBERNETES_VERSION = "1.31"


class _Loader(yaml.SafeLoader):
    """Reads a date, or the bare `=` of Alertmanager's match types, as text, like Kubernetes."""


_Loader.add_constructor("tag:yaml.org,2002:value", _Loader.construct_scalar)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_scalar)


def parsed(text: str) -> list[Any]:
    return [document for document in yaml.load_all(text, _Loader) if document]


def documents(*paths: Path) -> list[Any]:
    return [document for path in paths for document in parsed(path.read_text())]


def problems(manifest: Any, definitions: Iterable[Any] = ()) -> Iterator[str]:
    schemas = {
        (f"{spec['group']}/{version['name']}", spec["names"]["kind"]): version["schema"]
        for spec in (definition["spec"] for definition in definitions)
        for version in spec["versions"]
    }
    if schema := schemas.get((manifest["apiVersion"], manifest["kind"])):
        validator = jsonschema.Draft4Validator(_closed(schema["openAPIV3Schema"]))
        yield from (f"{e.json_path}: {e.message}" for e in validator.iter_errors(manifest))
        return
    try:
        kubernetes_validate.validate(manifest, _KUBERNETES_VERSION, strict=True)
    except kubernetes_validate.SchemaNotFoundError:
        yield "there is no schema for it"
    except kubernetes_validate.ValidationError as error:
        yield f"{'.'.join(map(str, error.path))}: {error.message}"


def _closed(schema: Any) -> Any:
    """Kubernetes drops a field that it does not know, where JSON Schema would let it pass."""
    closed = dict(schema)
    if "items" in schema:
        closed["items"] = _closed(schema["items"])
    if "properties" in schema:
        closed["properties"] = {name: _closed(s) for name, s in schema["properties"].items()}
        closed["additionalProperties"] = schema.get("x-kubernetes-preserve-unknown-fields", False)
    return closed


def main(manifests: Path, *definition_files: Path) -> int:
    definitions, failed = documents(*definition_files), False
    for manifest in documents(manifests):
        found = list(problems(manifest, definitions))
        print(f"{manifest['kind']}/{manifest['metadata']['name']}: {'; '.join(found) or 'valid'}")
        failed |= bool(found)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])) if sys.argv[1:] else __doc__)
