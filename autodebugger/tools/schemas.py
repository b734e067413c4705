"""A tool's arguments as the plain JSON Schema that every provider and MCP client accepts."""

from typing import Any

from autodebugger.tools.registry import Tool

_NULL = {"type": "null"}


def input_schema(tool: Tool) -> dict[str, Any]:
    """The schema with no references, titles or nullable unions. Validation stays with pydantic."""
    schema = tool.arguments.model_json_schema()
    return _plain(schema, schema.get("$defs", {}))


def _plain(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    node = {
        key: value
        for key, value in schema.items()
        if key not in ("title", "$defs") and value is not None
    }
    if reference := node.pop("$ref", None):
        return _plain({**definitions[reference.rpartition("/")[2]], **node}, definitions)
    if choices := [choice for choice in node.pop("anyOf", ()) if choice != _NULL]:
        if len(choices) == 1:
            return _plain({**choices[0], **node}, definitions)
        node["anyOf"] = [_plain(choice, definitions) for choice in choices]
    if node.get("type") == "array":
        # OpenAI refuses an array with no `items`, which is how pydantic writes a tuple.
        node.pop("prefixItems", None)
        node["items"] = _plain(node.get("items", {}), definitions)
    if isinstance(node.get("additionalProperties"), dict):
        node["additionalProperties"] = _plain(node["additionalProperties"], definitions)
    if "properties" in node:
        node["properties"] = {k: _plain(v, definitions) for k, v in node["properties"].items()}
    return node
