"""What the providers' strict modes refuse in a JSON schema, from their documentation."""

_EVERYWHERE = {"type", "properties", "required", "additionalProperties", "items", "enum", "anyOf", "description"}
_BOUNDS = {"minItems", "maxItems", "minimum", "maximum"}
KEYWORDS = {
    "openai": _EVERYWHERE | _BOUNDS | {"exclusiveMinimum", "exclusiveMaximum", "pattern", "format", "const"},
    "anthropic": _EVERYWHERE | {"minItems", "pattern", "format", "const", "default"},
    "gemini": _EVERYWHERE | _BOUNDS | {"format", "title", "propertyOrdering"},
}
KEYWORDS["compatible"] = KEYWORDS["openai"] | {"maxLength"}
"""A server such as llama.cpp, held to OpenAI's other rules."""


def parts(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", []), *filter(None, [schema.get("items")])]
    for part in inner:
        yield from parts(part)


def refusal(schema, provider="compatible"):
    every = list(parts(schema))
    objects = [part for part in every if part.get("type") == "object"]
    enums = [part["enum"] for part in every if "enum" in part]
    unknown = {keyword for part in every for keyword in part} - KEYWORDS[provider]
    faults = {
        "the root is no object": schema.get("type") != "object",
        f"unsupported keywords {sorted(unknown)}": unknown,
        "a part has no type": any("type" not in part and "anyOf" not in part for part in every),
        "anyOf stands beside a type": any("type" in part and "anyOf" in part for part in every),
        "an object is open": any(part.get("additionalProperties") is not False for part in objects),
        "a key is optional": any(set(part.get("required", [])) != set(part["properties"]) for part in objects),
        "an enum is empty": not all(enums),
        "over 1,000 enum values": sum(map(len, enums)) > 1000,
        "a large enum is too long": any(len(one) > 250 and sum(len(str(v)) for v in one) > 15_000 for one in enums),
        "minItems is above 1": provider == "anthropic" and any(part.get("minItems", 0) > 1 for part in every),
        "over 16 unions": provider == "anthropic" and sum("anyOf" in part for part in every) > 16,
    }
    return next((reason for reason, applies in faults.items() if applies), None)
