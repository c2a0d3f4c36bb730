"""What changed from each stored format to the next. A migration rewrites an archive's JSON before it is read."""

import re
from collections.abc import Callable
from typing import Any

from whybox.audit.rules import all_rules
from whybox.core.stored import FORMAT_VERSION

Node = dict[str, Any]  # a stored object: its "class", and its "fields" or its "json"

# Format 1 stored class names. Those that are not listed became the same words in snake case.
_TAGS_OF_FORMAT_1 = {
    "Dependency": "linear_dependency",
    "Input": "model_input",
    "LocalEffects": "ale",
    "Outcome": "expectation_outcome",
    "PairLocalEffects": "pair_ale",
    "RowMemory": "training_row_hashes",
    "StoredRows": "rows",
    "VarianceInflation": "vif",
}
_FIELDS_OF_FORMAT_1: dict[str, dict[str, str]] = {}


def _from_format_1(node: Node) -> Node:
    name = node["class"]
    tag = _TAGS_OF_FORMAT_1.get(name) or re.sub("(?<!^)(?=[A-Z])", "_", name).lower()
    if tag == "schema":
        columns = {name: _renamed(one, {"gap_level": "missing_level"}) for name, one in node["json"]["columns"].items()}
        return {"class": tag, "json": node["json"] | {"columns": columns}}
    fields = _renamed(node["fields"], _FIELDS_OF_FORMAT_1.get(tag, {}))
    if tag == "reference":
        fields["links"] = fields["links"] and {"dict": list(map(list, fields["links"]["fields"].items()))}
        fields["background"] = fields["rows"] and fields["rows"]["fields"].pop("background")
    elif tag in ("check", "finding") and (rule := all_rules().get(fields["code"])):
        fields |= {"remedy": rule.remedy} | ({"title": rule.title} if tag == "check" else {})
    return {"class": tag, "fields": fields}


def _renamed(fields: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {names.get(name, name): value for name, value in fields.items()}


# By the format that each one reads.
MIGRATIONS: dict[int, Callable[[Node], Node]] = {1: _from_format_1}


def migrated(content: Any, format_version: int) -> Any:
    """An archive's content as the present format would have stored it."""
    for version in range(format_version, FORMAT_VERSION):
        content = _each_node(content, MIGRATIONS[version])
    return content


def migrated_schema(schema: dict[str, Any], format_version: int) -> dict[str, Any]:
    """The same for a schema that stands in a model's own JSON."""
    node = {"class": "Schema" if format_version == 1 else "schema", "json": schema}
    return dict(migrated(node, format_version)["json"])


def _each_node(packed: Any, migrate: Callable[[Node], Node]) -> Any:
    match packed:
        case {"class": _, "json": _}:
            return migrate(packed)
        case {"class": name, "fields": fields}:
            return migrate({"class": name, "fields": {key: _each_node(one, migrate) for key, one in fields.items()}})
        case dict():
            return {key: _each_node(item, migrate) for key, item in packed.items()}
        case list():
            return [_each_node(item, migrate) for item in packed]
    return packed
