"""Reads the output of `scontrol show`."""

import re

# Free text, which runs to the end of its line.
_LAST_ON_LINE = re.compile(
    r"(?:^|(?<=\s))(AdminComment|SystemComment|Comment|Extra|JobName|Command|SubmitLine|WorkDir"
    r"|StdOut|StdErr|OS|^Reason)=(.*)"
)
_WORD = re.compile(r"([\w/:]+)=(\S*)")


def parse_fields(text: str) -> dict[str, str]:
    """The Key=Value pairs of one job, node, partition or reservation."""
    fields: dict[str, str] = {}
    for line in map(str.strip, text.splitlines()):
        free_text = _LAST_ON_LINE.search(line)
        if free_text:
            fields.setdefault(free_text[1], free_text[2])
        for key, value in _WORD.findall(line[: free_text.start()] if free_text else line):
            fields.setdefault(key, value)
    return fields
