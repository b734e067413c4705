"""A tool's arguments as the plain JSON Schema that every provider and MCP client accepts."""

from typing import Any

from autodebugger.tools.registry import Tool

Schema = dict[str, Any]

_NULL = {"type": "null"}
_NO_LIST: list[Schema] = [
    {"type": "object", "additionalProperties": True},
    *({"type": name} for name in ("string", "number", "boolean")),
]
_ANYTHING = [*_NO_LIST, {"type": "array", "items": {"anyOf": _NO_LIST}}]


def input_schema(tool: Tool) -> Schema:
    """The schema with no references, titles or nullable unions. Validation stays with pydantic."""
    schema = tool.arguments.model_json_schema()
    return _plain(schema, schema.get("$defs", {}))


def _plain(schema: Schema, definitions: Schema) -> Schema:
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
    elif "type" not in node:
        # llama.cpp refuses a value of no type, and Gemini CLI then leaves out the whole tool.
        node["anyOf"] = _ANYTHING
    if node.get("type") == "array":
        # OpenAI refuses an array with no `items`, which is how pydantic writes a tuple.
        items = node.get("items") or {"anyOf": node.pop("prefixItems", ())}
        node["items"] = _plain(items, definitions)
    if isinstance(node.get("additionalProperties"), dict):
        node["additionalProperties"] = _plain(node["additionalProperties"], definitions)
    if "properties" in node:
        node["properties"] = {k: _plain(v, definitions) for k, v in node["properties"].items()}
    return _with_plain_bounds(node)


def _with_plain_bounds(node: Schema) -> Schema:
    """llama.cpp cannot make a grammar of a long `maxLength`, and Gemini has no exclusive bound."""
    if longest := node.pop("maxLength", None):
        node["description"] = f"{node.get('description', '')} Up to {longest} characters.".lstrip()
    step = int(node.get("type") == "integer")
    if "exclusiveMinimum" in node:
        node["minimum"] = node.pop("exclusiveMinimum") + step
    if "exclusiveMaximum" in node:
        node["maximum"] = node.pop("exclusiveMaximum") - step
    return node
