"""Requests written as nested dictionaries, which spares naming a class for each part."""

from floodmark.protocol.codec import fields_of


def build(message, /, **fields):
    nested = {each.name: each.nested for each in fields_of(message) if each.nested}
    for name, value in fields.items():
        if name in nested and isinstance(value, dict):
            fields[name] = build(nested[name], **value)
        elif name in nested and value is not None:
            fields[name] = [build(nested[name], **each) for each in value]
    return message(**fields)
