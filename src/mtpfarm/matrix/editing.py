"""Add to a matrix file, and leave every line that it has as it is.

The text is spliced, since a round trip through ruamel.yaml rewrites a line in seven of ours.
"""

import codecs
import json
from collections.abc import Iterator, Mapping

import yaml

from mtpfarm.errors import UsageError


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: object) -> bool:
        return True


def with_entry(content: bytes, section: str, name: str, value: Mapping[str, object]) -> bytes:
    """The file, with `name: value` as the last entry of a section at its top level."""
    encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise UsageError("Only a matrix in UTF-8 can be added to. Save it so.") from error
    start, first_key, *rest = _events_of(text, section)
    assert isinstance(start, yaml.MappingStartEvent)
    # A block's own end lies after the comments that lead into the next section.
    at = max(
        event.end_mark.index
        for event in (first_key, *rest[:-1])
        if event.end_mark and event.start_mark and event.end_mark.index > event.start_mark.index
    )
    if start.flow_style:
        addition = f", {json.dumps(name)}: {json.dumps(value)}"
    else:
        at = at + len(text[at - 1 :].partition("\n")[0])
        newline = "\r\n" if "\r\n" in text else "\n"
        indent = " " * (first_key.start_mark.column if first_key.start_mark else 2)
        lines = yaml.dump({name: value}, Dumper=_Dumper, sort_keys=False, width=100).splitlines()
        addition = "" if text[:at].endswith("\n") else newline
        addition += "".join(f"{indent}{line}{newline}" for line in lines)
    return (text[:at] + addition + text[at:]).encode(encoding)


def _events_of(text: str, section: str) -> Iterator[yaml.Event]:
    depth, position, inside = 0, 0, False
    for event in yaml.parse(text, yaml.BaseLoader):
        if inside:
            yield event
        was_at_top = depth == 1
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth == 1 and inside:
            return
        if depth == 1 and (was_at_top or isinstance(event, yaml.CollectionEndEvent)):
            position += 1  # keys and values take turns
            inside = position % 2 == 1 and getattr(event, "value", None) == section
